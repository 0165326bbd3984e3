// Drawing a pickup area, and changing its outline and policy.

import * as L from "leaflet";
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { absent, url } from "../api/http";
import type { Area, Outline, Point } from "../api/state";
import { useDesk } from "../context";
import { useFocus, useOverlay } from "../map/overlay";
import { colour, outlineBounds } from "../map/shapes";
import { Field, Form } from "../parts/form";
import { Failure, Title } from "../parts/show";
import { usePoll } from "../poll";
import { changedPolicy, PolicyFields } from "./area-policy";

function feature({ area_id, name, city_id, policy, outline, serves }: Area): object {
  const isCircle = outline.type === "Circle";
  return {
    type: "Feature",
    id: area_id,
    properties: { ...policy, name, city_id, serves, radius_m: isCircle ? outline.radius_m : null },
    geometry: isCircle ? { type: "Point", coordinates: [outline.lng, outline.lat] } : outline,
  };
}

function polygon(corners: Point[]): Outline {
  if (corners.length < 3) throw new Error("An outline needs three corners or more. Click them on the map.");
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
  const [corners, setCorners] = useSketch();

  const save = async (fields: FormData): Promise<void> => {
    const id = loaded?.area_id ?? String(fields.get("area_id")).trim();
    // What another operator has changed meanwhile stands, unless this form changes it too.
    const latest = await server.get<Area>("console/area", { area_id: id }).catch(absent);
    if (latest && !loaded) throw new Error(`There is an area with the id ${id} already.`);
    if (loaded && !latest) throw new Error("This area has been deleted meanwhile.");
    const name = String(fields.get("name"));
    // A field drops the line ends of what it is given.
    const isRenamed = name !== (loaded?.name ?? "").replace(/[\r\n]/g, "");
    const area: Area = {
      city_id: null,
      serves: null,
      ...latest,
      area_id: id,
      name: latest && !isRenamed ? latest.name : name.trim() || null,
      outline: latest && !corners.length ? latest.outline : polygon(corners),
      policy: { ...latest?.policy, ...changedPolicy(fields, loaded?.policy) },
    };
    await server.post("v1/pickup-areas", feature(area));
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
        <p class="quiet">
          {loaded ? "To replace it, click" : "Click"} each corner on the map. By keyboard, move the map with
          the arrows and press Enter.
        </p>
        <div class="buttons">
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
        </div>
        <h2>Policy</h2>
        <p class="quiet">What is left empty follows the server's defaults.</p>
        <PolicyFields own={loaded?.policy} inForce={inForce?.policy} />
      </Form>
    </>
  );
}

function useSketch(): [Point[], (corners: Point[]) => void] {
  const { atlas } = useDesk();
  const [corners, setCorners] = useState<Point[]>([]);
  useEffect(() => {
    atlas.onPoint = ({ lat, lng }) => setCorners((before) => [...before, { lat, lng }]);
    atlas.map.getContainer().classList.add("drawing");
    atlas.map.doubleClickZoom.disable();
    return () => {
      atlas.onPoint = null;
      atlas.map.getContainer().classList.remove("drawing");
      atlas.map.doubleClickZoom.enable();
    };
  }, []);
  useOverlay(() => {
    const style = { color: colour("text"), weight: 2, interactive: false };
    const handles = corners.map((corner) => L.circleMarker(corner, { ...style, radius: 3, fillOpacity: 1 }));
    return [L.polygon(corners, { ...style, dashArray: "6 5" }), ...handles];
  }, [corners]);
  return [corners, setCorners];
}
