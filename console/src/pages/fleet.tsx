import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import { total } from "../api/metrics";
import { STATUSES, type Status } from "../api/state";
import { useDesk } from "../context";
import { count, words } from "../format";
import { Rate } from "../parts/rate";
import { Figure, Meter, Title } from "../parts/show";
import { usePoll } from "../poll";
import { AreaTable } from "./areas";

const AREAS_LISTED = 10;

export function FleetPage(): VNode {
  const { atlas, readings } = useDesk();
  const seen = usePoll(async () => ({ census: atlas.fleet.census, ...atlas.areas.inView }), [], 250);
  const { census, areas, in_view: areaCount = 0 } = seen.data ?? {};
  const inView = Object.values(census?.byStatus ?? {}).reduce((sum, it) => sum + it, 0);
  const now = readings.at(-1)!;
  // The other pages have no legend, and so hide nobody.
  useEffect(() => () => atlas.fleet.hidden.clear(), []);
  const toggle = (status: Status): void => {
    if (!atlas.fleet.hidden.delete(status)) atlas.fleet.hidden.add(status);
    atlas.refresh();
    seen.refresh();
  };
  return (
    <>
      <Title text="Fleet">
        <button onClick={() => atlas.showFleet().catch(() => {})}>Show all</button>
      </Title>
      {total(now, "expiry_frozen") > 0 && (
        <p class="notice">Expiry is frozen: silence costs nobody a place.</p>
      )}
      <div class="figures">
        <Figure name="Couriers" value={count(total(now, "couriers"))} />
        <Figure name="Open jobs" value={count(total(now, "open_jobs"))} />
        <Rate name="Pings" counter="pings" />
      </div>
      <section>
        <h2>{count(inView)} in view</h2>
        <div class="legend">
          {STATUSES.map((status) => (
            <label class={`is-${status}`}>
              <input
                type="checkbox"
                checked={!atlas.fleet.hidden.has(status)}
                onChange={() => toggle(status)}
              />
              <span>{words(status)}</span>
              <Meter part={census?.byStatus[status] ?? 0} whole={inView} />
              <b>{count(census?.byStatus[status])}</b>
            </label>
          ))}
        </div>
        {!!census?.densest && (
          <p class="scale">
            <span>1</span>
            <i />
            <span>{count(census.densest)} in a cell. Zoom in for single couriers.</span>
          </p>
        )}
      </section>
      <section>
        <h2>Pickup areas in view</h2>
        <AreaTable
          areas={areas?.toSorted((a, b) => b.queue_length - a.queue_length).slice(0, AREAS_LISTED)}
          empty="None here."
        />
        {areaCount > AREAS_LISTED && (
          <p class="quiet">
            {count(areaCount)} in all
            {areaCount > areas!.length && `; the map draws the ${areas!.length} largest`}.
          </p>
        )}
      </section>
    </>
  );
}
