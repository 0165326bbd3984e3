// The map, which outlives the pages beside it.

import { cellToLatLng } from "h3-js";
import * as L from "leaflet";
import { url, type Api } from "../api/http";
import type { Area, AreaSummary, CellCount, Page, Point, Session } from "../api/state";
import { repeat, type Loop } from "../poll";
import { AreaLayer } from "./areas";
import { addBackdrop } from "./backdrop";
import { FleetLayer } from "./fleet";
import { hideCoveringLabels } from "./labels";
import { outlineBounds } from "./shapes";

const RETRY_MS = 2000;
const CITY_M = 60_000;
const KEYBOARD_REACH_PX = 80;

export class Atlas {
  readonly map: L.Map;
  readonly fleet: FleetLayer;
  readonly areas: AreaLayer;
  /** While it is set, a click or Enter gives it a point, and opens nothing. */
  onPoint: ((point: Point) => void) | null = null;
  private loops: Loop[] = [];
  private isAimed = false;

  constructor(
    private readonly server: Api,
    private readonly session: Session,
  ) {
    const element = document.createElement("div");
    element.setAttribute("role", "application");
    element.ariaLabel = "Map. Arrows move it, plus and minus zoom, and Enter chooses what is in the middle.";
    this.map = L.map(element, {
      renderer: L.canvas({ tolerance: 3 }),
      minZoom: 2,
      maxZoom: 19,
      zoomSnap: 0.25,
      maxBounds: L.latLngBounds([-90, -200], [90, 200]),
    });
    this.fleet = new FleetLayer(this.map, server);
    this.areas = new AreaLayer(this.map, server);
  }

  /** Returns how to take it down again. */
  mount(frame: HTMLElement): () => void {
    const { map } = this;
    frame.append(map.getContainer());
    map.attributionControl.setPrefix(
      '<a href="console/licences.txt" target="_blank">Leaflet and other licences</a>',
    );
    map
      .setView([25, 0], 2)
      .invalidateSize()
      .addControl(L.control.scale({ imperial: false }));
    addBackdrop(map, this.session);
    this.listen();
    const resizing = new ResizeObserver(() => frame.hidden || map.invalidateSize());
    resizing.observe(frame);
    const failing = new Set<object>();
    const keep = (layer: FleetLayer | AreaLayer): Loop =>
      repeat(async (isCurrent) => {
        if (frame.hidden) return 200;
        const pauseMs = await layer.draw(isCurrent).catch(() => null);
        if (pauseMs == null) failing.add(layer);
        else failing.delete(layer);
        frame.toggleAttribute("data-failing", failing.size > 0);
        return pauseMs ?? RETRY_MS;
      });
    this.loops = [keep(this.fleet), keep(this.areas)];
    const aiming = repeat(() => this.aim(frame));
    // It runs before the next paint, so a label that is added and then hidden is never seen.
    const tidy = (): void => hideCoveringLabels(frame);
    const labels = new MutationObserver(tidy);
    labels.observe(map.getPane("tooltipPane")!, { childList: true, subtree: true });
    map.on("moveend", tidy);
    return () => {
      labels.disconnect();
      [...this.loops, aiming, this.fleet].forEach((it) => it.stop());
      resizing.disconnect();
      map.remove();
    };
  }

  refresh(): void {
    this.loops.forEach((loop) => loop.now());
  }

  show(bounds: L.LatLngBounds, maxZoom: number): void {
    this.isAimed = true;
    this.map.invalidateSize().fitBounds(bounds, { padding: [50, 50], maxZoom, animate: false });
  }

  /** Goes to the busiest city or, if there is no courier, to the first area. */
  async showFleet(isWanted = (): boolean => true): Promise<void> {
    const count = async (resolution: number, region?: object): Promise<CellCount[]> =>
      (await this.server.search<{ counts: CellCount[] }>("v1/counts", { resolution, region })).counts;
    const [busiest] = (await count(4)).sort((a, b) => b.couriers - a.couriers);
    let bounds: L.LatLngBounds | undefined;
    if (busiest) {
      const [lat, lng] = cellToLatLng(busiest.cell);
      const cells = await count(8, { outline: { type: "Circle", lat, lng, radius_m: CITY_M } });
      bounds = L.latLngBounds(cells.map((it) => cellToLatLng(it.cell)));
    } else {
      const [first] = (await this.server.get<Page<AreaSummary>>("v1/pickup-areas", { limit: 1 })).items;
      bounds =
        first && outlineBounds((await this.server.get<Area>(url`v1/pickup-areas/${first.area_id}`)).outline);
    }
    if (bounds?.isValid() && isWanted()) this.show(bounds, 15);
  }

  /** Until there is something to see, or the user or a page has chosen a view. */
  private async aim(frame: HTMLElement): Promise<number> {
    const isWanted = (): boolean => !this.isAimed && !frame.hidden;
    if (isWanted()) await this.showFleet(isWanted).catch(() => {});
    return frame.hidden ? 200 : RETRY_MS;
  }

  private listen(): void {
    const { map } = this;
    map.on("moveend", () => this.refresh());
    map.on("dragstart zoomstart keydown", () => (this.isAimed = true));
    map.on("click", ({ latlng }) => this.onPoint?.(latlng));
    map.on("choose", (event) => {
      if (!this.onPoint) location.hash = (event as L.LeafletEvent & { hash: string }).hash;
    });
    map.on("keydown", ({ originalEvent: { key, target } }) => {
      if (key !== "Enter" || target !== map.getContainer()) return;
      this.onPoint?.(map.getCenter());
      const id = this.fleet.courierAt(map.getSize().divideBy(2), KEYBOARD_REACH_PX);
      if (id) map.fire("choose", { hash: url`/couriers/${id}` });
    });
  }
}
