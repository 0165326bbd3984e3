import * as L from "leaflet";
import type { ComponentChildren, VNode } from "preact";
import { url } from "../api/http";
import type { Courier, Place } from "../api/state";
import { useDesk } from "../context";
import { clock, duration, span } from "../format";
import { pin, useFocus, useOverlay } from "../map/overlay";
import { History, tell } from "../parts/history";
import { AreaLink, Badge, Facts, Failure, Title } from "../parts/show";
import { usePoll } from "../poll";

const WHY_NOT: Record<string, string> = {
  outside: "They are in no pickup area",
  dwelling: "They will join if they stay where they are",
  inaccurate: "Their last fix was too vague, or could not be true",
  late: "Their pings arrive late, or their clock is slow",
  missing_tags: "They lack a tag that the area requires",
  not_available: "They are offline, on a trip or have a job",
  blocked: "They are blocked",
  barred: "They were removed, and must leave the area first",
  paused: "The area is paused",
  silent: "Their pings have stopped",
};

function standing({ state, position, queue_length, kept_until }: Place): string {
  if (state === "kept") return `Kept for them${kept_until ? ` until ${clock(kept_until)}` : ""}`;
  if (state === "waitlisted") return `${position} on the waitlist`;
  if (state === "not_queued") return "In no queue";
  return `${position} of ${queue_length}, ${state}`;
}

function job(id: string): ComponentChildren {
  return <div>{id.startsWith("ord_") ? <a href={url`#/orders/${id}`}>{id}</a> : id}</div>;
}

export function CourierPage({ id }: { id: string }): VNode {
  const { server } = useDesk();
  const path = url`v1/couriers/${id}`;
  const polled = usePoll(
    () => Promise.all([server.get<Courier>(path), server.get<Place>(`${path}/place`)]),
    [],
  );
  const [courier, place] = polled.data ?? [];
  const position = courier?.position ?? undefined;
  useFocus(position && L.latLng(position).toBounds(1), 14.5);
  useOverlay(() => (position ? pin(position, id, "text", "bottom") : []), [position]);

  const [departure, held] = [place?.last_departure, place?.held_back];
  return (
    <>
      <Title kind="Courier" text={id}>
        {courier && <Badge name={courier.status} />}
      </Title>
      <Failure of={polled} />
      {courier?.block && (
        <p class="notice bad">
          Blocked by {courier.block.author}: “{courier.block.reason}”
        </p>
      )}
      {departure && (
        <section class="answer">
          <h2>Why they last left a queue</h2>
          <p>{tell(departure)}</p>
          <small>
            {clock(departure.at)}, at <AreaLink id={departure.area_id!} />
          </small>
        </section>
      )}
      {courier && place && (
        <Facts
          of={{
            Place: standing(place),
            "Why not in line": place.why_not && (WHY_NOT[place.why_not] ?? place.why_not),
            "Fixes held back":
              held && `${held.fixes}; the last, at ${clock(held.event_ts)}, implied ${held.speed_mps} m/s`,
            Area: place.area_id && <AreaLink id={place.area_id} />,
            "Expected wait": place.estimated_wait_s != null && duration(place.estimated_wait_s),
            "Missed reservations": place.misses || null,
            "Passed over until": place.cooldown_until && clock(place.cooldown_until),
            "Priority passes": place.passes.map((pass) => pass.area_id).join(", "),
            [`Jobs, of ${courier.max_jobs} at most`]: courier.jobs.length ? courier.jobs.map(job) : "None",
            "Live offer": courier.offer_id,
            Tags: courier.tags.join(", "),
            Position: position ? `${position.lat.toFixed(5)}, ${position.lng.toFixed(5)}` : "Too old to show",
            "Last ping": courier.last_ping_at && `${span(courier.last_ping_at, null)} ago`,
          }}
        />
      )}
      {courier && <History path={path} names="area" />}
    </>
  );
}
