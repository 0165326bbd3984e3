// From the servers' geometry to Leaflet's.

import { cellToBoundary } from "h3-js";
import * as L from "leaflet";
import type { Outline } from "../api/state";

/** A colour of the style sheet's, for a canvas. */
export function colour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** Leaflet takes a string for HTML, so all text goes to it in an element. */
export function plain(text: string): HTMLElement {
  return Object.assign(document.createElement("span"), { textContent: text });
}

export function label(
  at: L.LatLngExpression,
  text: string,
  direction: L.Direction = "top",
  kind = "",
): L.Tooltip {
  const offset: L.PointTuple = [0, direction === "top" ? -8 : direction === "bottom" ? 8 : 0];
  return L.tooltip({ permanent: true, direction, offset, opacity: 1, className: `label ${kind}` })
    .setLatLng(at)
    .setContent(plain(text));
}

export function outlineLayer(outline: Outline, style: L.PathOptions = {}): L.Polygon | L.Circle {
  if (outline.type === "Circle") return L.circle(outline, { ...style, radius: outline.radius_m });
  return L.polygon(L.GeoJSON.coordsToLatLngs(outline.coordinates, outline.type === "Polygon" ? 1 : 2), style);
}

export function outlineBounds(outline: Outline): L.LatLngBounds {
  // A circle has no bounds of its own until it is on a map.
  return outline.type === "Circle"
    ? L.latLng(outline).toBounds(2 * outline.radius_m)
    : outlineLayer(outline).getBounds();
}

/** A cell across the antimeridian is kept in one piece. */
export function cellCorners(cell: string): L.LatLngTuple[] {
  const corners = cellToBoundary(cell);
  const side = corners[0]![1];
  return corners.map(([lat, lng]) => [lat, lng + 360 * Math.round((side - lng) / 360)]);
}

export interface Box {
  south: number;
  west: number;
  north: number;
  east: number;
}

/** What is in view of the globe. */
export function viewBox(map: L.Map): Box {
  const [view, within] = [
    map.getBounds(),
    (value: number, most: number) => Math.max(-most, Math.min(most, value)),
  ];
  return {
    south: within(view.getSouth(), 90),
    west: within(view.getWest(), 180),
    north: within(view.getNorth(), 90),
    east: within(view.getEast(), 180),
  };
}

/** The finest H3 resolution whose cells have edges of at least so many pixels. */
export function resolutionFor(map: L.Map, edgePx: number): number {
  const COARSEST_EDGE_M = 1_281_256;
  const metresPerPx = (156_543 * Math.cos((map.getCenter().lat * Math.PI) / 180)) / 2 ** map.getZoom();
  const steps = Math.log(COARSEST_EDGE_M / (edgePx * metresPerPx)) / Math.log(Math.sqrt(7));
  return Math.max(0, Math.min(15, Math.floor(steps)));
}
