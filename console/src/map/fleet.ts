// The couriers in view: a dot for each while they are few and near, and else H3 cells by density.

import * as L from "leaflet";
import { url, type Api } from "../api/http";
import { STATUSES, type CellCount, type Located, type Page, type Status } from "../api/state";
import { count, words } from "../format";
import { cellCorners, colour, plain, resolutionFor, viewBox } from "./shapes";

/** These bound the browser's work, whatever the size of the fleet. */
const MAX_DOTS = 2000;
const MAX_GLIDING = 500;
const CELL_EDGE_PX = 14;
const HEADING_PX = 12;
const DOTS_FROM_ZOOM = 11.5;
const DOTS_EVERY_MS = 1000;
const CELLS_EVERY_MS = 2500;

export interface Census {
  byStatus: Record<Status, number>;
  /** The most couriers in one cell; absent while they are dots. */
  densest?: number;
}

interface Dot {
  marker: L.CircleMarker;
  from: L.LatLng;
  to: Located;
}

export class FleetLayer {
  readonly hidden = new Set<Status>();
  census?: Census;
  private readonly dots = new Map<string, Dot>();
  private readonly cells = new Map<string, L.Polygon>();
  private readonly headings = L.polyline([], { weight: 1.5, opacity: 0.8, interactive: false });
  private frame = 0;

  constructor(
    private readonly map: L.Map,
    private readonly server: Api,
  ) {}

  /** Returns the pause until it should be done again. */
  async draw(isCurrent: () => boolean): Promise<number> {
    const region = { box: viewBox(this.map) };
    const resolution = resolutionFor(this.map, CELL_EDGE_PX);
    const { counts } = await this.server.search<{ counts: CellCount[] }>("v1/counts", { resolution, region });
    const byStatus = Object.fromEntries(STATUSES.map((status) => [status, 0])) as Census["byStatus"];
    for (const { status, couriers } of counts) byStatus[status] += couriers;

    const status = STATUSES.filter((it) => !this.hidden.has(it));
    const shown = status.reduce((sum, it) => sum + byStatus[it], 0);
    const asDots = shown <= MAX_DOTS && this.map.getZoom() >= DOTS_FROM_ZOOM;
    const question = { region, filter: { status }, limit: MAX_DOTS };
    const couriers =
      asDots && shown ? (await this.server.search<Page<Located>>("v1/within", question)).items : [];
    if (isCurrent()) {
      this.drawDots(couriers);
      const densest = this.drawCells(asDots ? [] : counts.filter((it) => !this.hidden.has(it.status)));
      this.census = { byStatus, densest: asDots ? undefined : densest };
    }
    return asDots ? DOTS_EVERY_MS : CELLS_EVERY_MS;
  }

  /** The dot that is nearest to a point, if it is within reach. */
  courierAt(point: L.Point, reachPx: number): string | undefined {
    let nearest: string | undefined;
    for (const [id, { marker }] of this.dots) {
      const distance = this.map.latLngToContainerPoint(marker.getLatLng()).distanceTo(point);
      if (distance <= reachPx) [nearest, reachPx] = [id, distance];
    }
    return nearest;
  }

  stop(): void {
    cancelAnimationFrame(this.frame);
  }

  private drawDots(couriers: Located[]): void {
    const present = new Set(couriers.map((it) => it.courier_id));
    for (const [id, { marker }] of this.dots) {
      if (!present.has(id)) this.dots.delete(id) && marker.remove();
    }
    const colours = new Map(STATUSES.map((status) => [status, colour(status)]));
    const radius = couriers.length > MAX_GLIDING ? 3 : 4.5;
    for (const courier of couriers) {
      const marker = this.dots.get(courier.courier_id)?.marker ?? this.addDot(courier);
      marker.setStyle({ fillColor: colours.get(courier.status), radius });
      this.dots.set(courier.courier_id, { marker, from: marker.getLatLng(), to: courier });
      if (marker.isTooltipOpen()) marker.getTooltip()!.update();
    }
    this.headings.setStyle({ color: colour("text") }).addTo(this.map);
    this.glide();
  }

  private addDot({ courier_id: id, lat, lng }: Located): L.CircleMarker {
    return L.circleMarker([lat, lng], { radius: 4, weight: 1, color: "#000", fillOpacity: 1 })
      .bindTooltip(() => plain(`${id} · ${words(this.dots.get(id)?.to.status ?? "")}`), { direction: "top" })
      .on("click", () => this.map.fire("choose", { hash: url`/couriers/${id}` }))
      .addTo(this.map);
  }

  private glide(): void {
    const jumps = this.dots.size > MAX_GLIDING || matchMedia("(prefers-reduced-motion: reduce)").matches;
    const start = performance.now();
    const step = (): void => {
      const share = jumps ? 1 : Math.min(1, (performance.now() - start) / DOTS_EVERY_MS);
      for (const { marker, from, to } of this.dots.values()) {
        marker.setLatLng([from.lat + share * (to.lat - from.lat), from.lng + share * (to.lng - from.lng)]);
      }
      this.headings.setLatLngs(
        this.dots.size > MAX_GLIDING ? [] : [...this.dots.values()].flatMap((dot) => this.heading(dot)),
      );
      if (share < 1) this.frame = requestAnimationFrame(step);
    };
    this.stop();
    step();
  }

  /** A short line from the dot in the courier's direction, if that is known. */
  private heading({ marker, to }: Dot): L.LatLng[][] {
    if (to.heading_deg == null) return [];
    const [from, angle] = [this.map.project(marker.getLatLng()), (to.heading_deg * Math.PI) / 180];
    const at = (px: number): L.LatLng =>
      this.map.unproject(from.add([px * Math.sin(angle), -px * Math.cos(angle)]));
    return [[at(marker.getRadius()), at(HEADING_PX)]];
  }

  /** Returns the count of the densest. */
  private drawCells(counts: CellCount[]): number {
    const sums = new Map<string, number>();
    for (const { cell, couriers } of counts) sums.set(cell, (sums.get(cell) ?? 0) + couriers);
    for (const [cell, polygon] of this.cells) {
      if (!sums.has(cell)) this.cells.delete(cell) && polygon.remove();
    }
    const [densest, fillColor] = [Math.max(0, ...sums.values()), colour("density")];
    for (const [cell, couriers] of sums) {
      const polygon = this.cells.get(cell) ?? this.addCell(cell);
      this.cells.set(cell, polygon.setStyle({ fillColor, fillOpacity: 0.1 + (0.75 * couriers) / densest }));
      polygon.setTooltipContent(plain(`${count(couriers)} in ${cell}`));
    }
    return densest;
  }

  private addCell(cell: string): L.Polygon {
    const polygon = L.polygon(cellCorners(cell), { weight: 1, color: "#000", opacity: 0.45 });
    return polygon
      .bindTooltip("", { direction: "top" })
      .on("click", () => this.map.setView(polygon.getBounds().getCenter(), this.map.getZoom() + 2))
      .addTo(this.map)
      .bringToBack();
  }
}
