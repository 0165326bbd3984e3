// What lies beneath the couriers: the operator's tiles or, without any, the H3 grid.

import { gridDisk, latLngToCell } from "h3-js";
import * as L from "leaflet";
import type { Session } from "../api/state";
import { cellCorners, colour, plain, resolutionFor } from "./shapes";

const EDGE_PX = 36;

export function addBackdrop(map: L.Map, { tiles_url, tiles_credit }: Session): void {
  if (tiles_url) {
    L.tileLayer(tiles_url, {
      maxZoom: 19,
      noWrap: true,
      attribution: plain(tiles_credit ?? "").innerHTML,
    }).addTo(map);
    return;
  }
  const renderer = L.canvas({ pane: "tilePane" });
  const grid = L.polygon([], { renderer, color: colour("grid"), weight: 1, fill: false, interactive: false });
  const draw = (): void => {
    const { lat, lng } = map.getCenter();
    const rings = Math.ceil(map.getSize().distanceTo([0, 0]) / (2.5 * EDGE_PX));
    const cells =
      map.getZoom() < 6 ? [] : gridDisk(latLngToCell(lat, lng, resolutionFor(map, EDGE_PX)), rings);
    grid.setLatLngs(cells.map((cell) => [cellCorners(cell)]));
  };
  grid.addTo(map);
  map.on("moveend", draw);
}
