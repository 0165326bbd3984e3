// Drawing a pickup area, and changing its outline and policy.

import * as L from "leaflet";
import type { VNode } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { url } from "../api/http";
import type { Area, Outline, Point } from "../api/state";
import { useDesk } from "../context";
import { useFocus, useOverlay } from "../map/overlay";
import { colour, outlineBounds } from "../map/shapes";
import { Field, FieldFault, Form, objectOnce, typed } from "../parts/form";
import { Failure, Title } from "../parts/show";
import { usePoll } from "../poll";
import { changedPolicy, PolicyFields } from "./area-policy";
import { saveArea, type Edit } from "./area-save";

/** Corners that all lie within this share of their length of one line enclose next to nothing. */
const MIN_WIDTH = 0.005;

function isOnOneLine(corners: Point[]): boolean {
  const points = corners.map((corner) => L.CRS.EPSG3857.project(L.latLng(corner)));
  const farthestFrom = (from: L.Point): L.Point =>
    points.reduce((a, b) => (b.distanceTo(from) > a.distanceTo(from) ? b : a));
  const start = farthestFrom(points[0]!);
  const end = farthestFrom(start);
  return points.every(
    (point) => L.LineUtil.pointToSegmentDistance(point, start, end) <= MIN_WIDTH * start.distanceTo(end),
  );
}

function polygon(corners: Point[]): Outline {
  if (corners.length < 3) throw new Error("An outline needs three corners or more. Click them on the map.");
  if (isOnOneLine(corners)) throw new Error("The corners are on one line, and enclose nothing.");
  return { type: "Polygon", coordinates: [[...corners, corners[0]!].map(({ lat, lng }) => [lng, lat])] };
}

export function NewArea(): VNode {
  return <AreaForm />;
}

export function EditArea({ id }: { id: string }): VNode {
  const { server } = useDesk();
  const read = async (): Promise<Props> => ({
    loaded: await server.get<Area>("console/area", { area_id: id }),
    inForce: await server.get<Area>(url`v1/pickup-areas/${id}`),
  });
  // Only the first answer counts, so that nothing changes under the operator's hands.
  const area = usePoll(async (first?: Props) => first ?? read(), []);
  useFocus(area.data?.loaded && outlineBounds(area.data.loaded.outline), 17);
  return area.data ? <AreaForm {...area.data} /> : <Failure of={area} />;
}

interface Props {
  /** With only its own policy. */
  loaded?: Area;
  /** With the server's defaults filled in. */
  inForce?: Area;
}

function AreaForm({ loaded, inForce }: Props): VNode {
  const { server, session, atlas } = useDesk();
  const [isDrawing, setDrawing] = useState(!loaded);
  const [corners, setCorners] = useSketch(isDrawing);
  const object = useMemo(objectOnce, []);

  const save = async (fields: FormData): Promise<void> => {
    const id = loaded?.area_id ?? typed(fields, "area_id");
    if (/^\.\.?$/.test(id))
      throw new FieldFault("area_id", "a browser cannot open an area that is named by dots alone.");
    const edit: Edit = { area_id: id, policy: changedPolicy(fields, loaded?.policy) };
    // A field drops the line ends of what it is given.
    if (fields.get("name") !== (loaded?.name ?? "").replace(/[\r\n]/g, ""))
      edit.name = typed(fields, "name") || null;
    if (isDrawing) edit.outline = polygon(corners);
    await saveArea(server, edit, loaded, object);
    atlas.refresh();
    location.hash = url`/areas/${id}`;
  };
  const leave = (): void => void (location.hash = loaded ? url`/areas/${loaded.area_id}` : "/areas");

  if (!session.is_admin) return <p class="notice">Changing an area needs a token with the role admin.</p>;
  return (
    <>
      <Title
        kind={loaded && `Pickup area ${loaded.area_id}`}
        text={loaded ? "Edit the area" : "Draw an area"}
      />
      <Form action="Save" onSubmit={save} onCancel={leave}>
        <div class="pair">
          {!loaded && (
            <Field label="Id">
              <input name="area_id" required pattern=".*\S.*" />
            </Field>
          )}
          <Field label="Name">
            <input name="name" defaultValue={loaded?.name ?? ""} />
          </Field>
        </div>
        <h2>Outline</h2>
        {isDrawing && (
          <p class="quiet">
            Click each corner on the map. By keyboard, move the map with the arrows and press Enter.
          </p>
        )}
        <div class="buttons">
          {loaded && (
            <button type="button" onClick={() => setDrawing(!isDrawing)}>
              {isDrawing ? "Keep the old outline" : "Draw a new outline"}
            </button>
          )}
          {isDrawing && (
            <>
              <button type="button" onClick={() => atlas.map.getContainer().focus()}>
                Go to the map
              </button>
              <button
                type="button"
                aria-disabled={!corners.length}
                onClick={() => setCorners(corners.slice(0, -1))}
              >
                Undo a corner
              </button>
              <span role="status" class="quiet">
                Corners: {corners.length}
              </span>
            </>
          )}
        </div>
        <h2>Policy</h2>
        <p class="quiet">What is left empty follows the server's defaults.</p>
        <PolicyFields own={loaded?.policy} inForce={inForce?.policy} />
      </Form>
    </>
  );
}

function useSketch(isDrawing: boolean): [Point[], (corners: Point[]) => void] {
  const { atlas } = useDesk();
  const [corners, setCorners] = useState<Point[]>([]);
  useEffect(() => {
    setCorners([]);
    // Even without drawing, a click on a courier must not take the user away from the form.
    atlas.onPoint = ({ lat, lng }) => isDrawing && setCorners((before) => [...before, { lat, lng }]);
    atlas.map.getContainer().classList.toggle("drawing", isDrawing);
    atlas.map.doubleClickZoom.disable();
    return () => {
      atlas.onPoint = null;
      atlas.map.getContainer().classList.remove("drawing");
      atlas.map.doubleClickZoom.enable();
    };
  }, [isDrawing]);
  useOverlay(() => {
    const style = { color: colour("text"), weight: 2, interactive: false };
    const handles = corners.map((corner) => L.circleMarker(corner, { ...style, radius: 3, fillOpacity: 1 }));
    return [L.polygon(corners, { ...style, dashArray: "6 5" }), ...handles];
  }, [corners]);
  return [corners, setCorners];
}
