// What a page does to the map for as long as it is open.

import * as L from "leaflet";
import { useEffect } from "preact/hooks";
import type { Point } from "../api/state";
import { useDesk } from "../context";
import { colour, label } from "./shapes";

/** Shapes in it should not be `interactive`, so that they hide no courier from a click. */
export function useOverlay(layers: () => L.Layer[], inputs: unknown[]): void {
  const { map } = useDesk().atlas;
  useEffect(() => {
    const group = L.layerGroup(layers()).addTo(map);
    return () => void group.remove();
  }, inputs);
}

/** Goes there once, when it is first known. */
export function useFocus(bounds: L.LatLngBounds | undefined, maxZoom: number): void {
  const { atlas } = useDesk();
  useEffect(() => bounds && atlas.show(bounds, maxZoom), [!bounds]);
}

export function pin(at: Point, text: string, colourName: string, direction?: L.Direction): L.Layer[] {
  const ring = L.circleMarker(at, {
    radius: 9,
    weight: 2.5,
    color: colour(colourName),
    fillOpacity: 0.25,
    interactive: false,
  });
  return [ring, label(at, text, direction)];
}
