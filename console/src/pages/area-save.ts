// Saving an area, so that it undoes nobody's change and costs nobody a place unannounced.

import { absent, Problem, randomKey, url, type Api } from "../api/http";
import type { Area, Loaded } from "../api/state";
import { couriers } from "../format";
import { FieldFault, type objectOnce } from "../parts/form";
import { labelOf, markField } from "./area-policy";

/** All consoles take this lease to save an area, since a save reads, merges and writes. */
const LEASE = url`v1/leases/${"console:areas"}`;
const LEASE_S = 20;
const NAMED_LOSERS = 5;

/** What the form has changed. */
export type Edit = Pick<Area, "area_id" | "policy"> & Partial<Pick<Area, "name" | "outline">>;

function feature({ area_id, name, city_id, policy, outline, serves }: Area): object {
  const isCircle = outline.type === "Circle";
  return {
    type: "Feature",
    id: area_id,
    properties: { ...policy, name, city_id, serves, radius_m: isCircle ? outline.radius_m : null },
    geometry: isCircle ? { type: "Point", coordinates: [outline.lng, outline.lat] } : outline,
  };
}

async function underLease(server: Api, work: () => Promise<void>): Promise<void> {
  const acquire = async (attempts: number): Promise<{ token: number }> => {
    try {
      return await server.post(`${LEASE}/acquire`, { holder: randomKey(), ttl_s: LEASE_S });
    } catch (error) {
      if (!(error instanceof Problem && error.status === 409)) throw error;
      if (!attempts) throw new Error("Somebody else is saving an area. Try again.");
      await new Promise((resume) => setTimeout(resume, 250));
      return acquire(attempts - 1);
    }
  };
  const { token } = await acquire(4 * LEASE_S);
  await work().finally(() => server.post(`${LEASE}/release`, { token }).catch(() => {}));
}

/** Says which of the edited fields somebody else has changed since the form was opened. */
function tellConflicts(edit: Edit, loaded: Area, latest: Area): string[] {
  const differs = (of: (area: Area) => unknown): boolean =>
    JSON.stringify(of(loaded)) !== JSON.stringify(of(latest));
  const ofPolicy = Object.keys(edit.policy).filter((name) => differs((area) => area.policy[name]));
  const changes = [
    ...ofPolicy.map((name) => `“${labelOf(name)}” to ${latest.policy[name] ?? "the default"}`),
    "name" in edit && differs((area) => area.name) && `the name to “${latest.name ?? ""}”`,
    edit.outline && differs((area) => area.outline) && "the outline",
  ];
  return changes.filter(Boolean).map((change) => `Somebody else has meanwhile changed ${change}.`);
}

export function tellLosses({ losses = [] }: Loaded): string | false {
  const named = losses
    .slice(0, NAMED_LOSERS)
    .map((loss) => loss.courier_id)
    .join(", ");
  return (
    losses.length > 0 &&
    `${couriers(losses.length)} would lose a place: ${named}${losses.length > NAMED_LOSERS ? " and others" : ""}.`
  );
}

/** `loaded` is the area as the form found it, unless it is a new one. */
export function saveArea(
  server: Api,
  edit: Edit,
  loaded: Area | undefined,
  object: ReturnType<typeof objectOnce>,
): Promise<void> {
  return underLease(server, async () => {
    const latest = await server.get<Area>("console/area", { area_id: edit.area_id }).catch(absent);
    if (latest && !loaded) throw new FieldFault("area_id", "there is an area with this id already.");
    if (loaded && !latest) throw new Error("This area has been deleted meanwhile.");
    // What somebody else has changed meanwhile stands, unless this form changes it too.
    const area = {
      name: null,
      city_id: null,
      serves: null,
      ...latest,
      ...edit,
      policy: { ...latest?.policy, ...edit.policy },
    } as Area;
    const tried = await server.post<Loaded>("v1/pickup-areas?dry_run=true", feature(area)).catch(markField);
    const conflicts = loaded && latest ? tellConflicts(edit, loaded, latest) : [];
    object(JSON.stringify([area, latest]), [...conflicts, tellLosses(tried)]);
    await server.post("v1/pickup-areas", feature(area));
  });
}
