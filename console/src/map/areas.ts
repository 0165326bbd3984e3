// The pickup areas in view.

import * as L from "leaflet";
import { absent, url, type Api } from "../api/http";
import type { Area, AreaInView } from "../api/state";
import { count } from "../format";
import { colour, label, outlineBounds, outlineLayer, plain, viewBox } from "./shapes";

/** More labels than this would hide the couriers. */
const MAX_LABELS = 8;
const EVERY_MS = 2000;
/** A browser has few connections, and the other reads must get their turn. */
const OUTLINES_AT_ONCE = 25;

interface Drawn {
  /** It differs once the outline does. */
  shape: string;
  path: L.Path;
  tag: L.Tooltip;
}

export class AreaLayer {
  inView?: { areas: AreaInView[]; in_view: number };
  private readonly drawn = new Map<string, Drawn>();

  constructor(
    private readonly map: L.Map,
    private readonly server: Api,
  ) {}

  /** Returns the pause until it should be done again. */
  async draw(isCurrent: () => boolean): Promise<number> {
    const inView = await this.server.get<NonNullable<typeof this.inView>>("console/areas", {
      ...viewBox(this.map),
    });
    const shapes = new Map(inView.areas.map((it) => [it.area_id, `${it.size_m2} ${it.corner}`]));
    const missing = [...shapes].filter(([id, shape]) => this.drawn.get(id)?.shape !== shape);
    const reads = missing
      .slice(0, OUTLINES_AT_ONCE)
      .map(([id]) => this.server.get<Area>("console/area", { area_id: id }).catch(absent));
    const loaded = await Promise.all(reads);
    if (!isCurrent()) return 0;

    this.inView = inView;
    for (const [id, { shape, path, tag }] of this.drawn) {
      if (shapes.get(id) !== shape) this.drawn.delete(id) && [path, tag].forEach((it) => it.remove());
    }
    for (const area of loaded) if (area) this.add(area, shapes.get(area.area_id)!);
    for (const area of inView.areas) this.describe(area, inView.in_view <= MAX_LABELS);
    return missing.length > OUTLINES_AT_ONCE ? 0 : EVERY_MS;
  }

  private add({ area_id: id, outline }: Area, shape: string): void {
    const path = outlineLayer(outline, { weight: 2, fillOpacity: 0.12 })
      .on("click", () => this.map.fire("choose", { hash: url`/areas/${id}` }))
      .bindTooltip("", { sticky: true })
      .addTo(this.map)
      .bringToBack();
    const bounds = outlineBounds(outline);
    this.drawn.set(id, {
      shape,
      path,
      tag: label([bounds.getNorth(), bounds.getCenter().lng], "", "top", "of-area"),
    });
  }

  private describe({ area_id, name, status, queue_length }: AreaInView, isLabelled: boolean): void {
    const drawn = this.drawn.get(area_id);
    const text = `${name ?? area_id} · ${status === "paused" ? "paused" : `${count(queue_length)} in line`}`;
    drawn?.path
      .setStyle({ color: colour(status === "paused" ? "offline" : "area") })
      .setTooltipContent(plain(text));
    if (isLabelled) drawn?.tag.setContent(plain(text)).addTo(this.map);
    else drawn?.tag.remove();
  }
}
