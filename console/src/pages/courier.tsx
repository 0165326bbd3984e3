import * as L from "leaflet";
import type { ComponentChildren, VNode } from "preact";
import { url } from "../api/http";
import type { Courier, Fence, Fix, Page, Place } from "../api/state";
import { useDesk } from "../context";
import { clock, duration, span } from "../format";
import { pin, useFocus, useOverlay } from "../map/overlay";
import { History, tell, useHistory } from "../parts/history";
import { AreaLink, Badge, Facts, Failure, FenceLink, Title } from "../parts/show";
import { usePoll } from "../poll";
import { CourierActions } from "./courier-actions";

export const WHY_NOT: Record<string, string> = {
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

function motion({ heading_deg, speed_mps }: Fix): string {
  const parts = [
    speed_mps != null && `${Math.round(speed_mps * 3.6)} km/h`,
    heading_deg != null && `heading ${Math.round(heading_deg)}°`,
  ];
  return parts.filter(Boolean).join(", ");
}

export function CourierPage({ id }: { id: string }): VNode {
  const { server, session } = useDesk();
  const path = url`v1/couriers/${id}`;
  const polled = usePoll(
    () =>
      Promise.all([
        server.get<Courier>(path),
        server.get<Place>(`${path}/place`),
        server.get<Page<Fence>>("v1/fences", { courier_id: id }),
      ]),
    [],
  );
  const history = useHistory(path);
  const [courier, place, fences] = polled.data ?? [];
  const [departure, held] = [place?.last_departure, place?.held_back];
  const position = courier?.position ?? undefined;
  useFocus(position && L.latLng(position).toBounds(1), 14.5);
  useOverlay(() => (position ? pin(position, id, "text", "bottom") : []), [position]);
  useOverlay(() => (held ? pin(held, "Suspect fix", "bad") : []), [held?.event_ts]);

  return (
    <>
      <Title kind="Courier" text={id}>
        {courier && <Badge name={courier.status} />}
      </Title>
      <Failure of={polled} />
      {session.is_admin && courier && place && <CourierActions courier={courier} place={place} />}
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
            "Suspect fixes":
              held &&
              `${held.fixes} held back; the last, at ${clock(held.event_ts)}, implied ${held.speed_mps} m/s`,
            Area: (place.area_id ?? place.seen_in) && <AreaLink id={(place.area_id ?? place.seen_in)!} />,
            "Expected wait": place.estimated_wait_s != null && duration(place.estimated_wait_s),
            "Missed reservations": place.misses || null,
            "Passed over until": place.cooldown_until && clock(place.cooldown_until),
            "Priority passes": place.passes.map((pass) => pass.area_id).join(", "),
            [`Jobs, of ${courier.max_jobs} at most`]: courier.jobs.length ? courier.jobs.map(job) : "None",
            "Live offer": courier.offer_id,
            Tags: courier.tags.join(", "),
            Attributes: Object.entries(courier.attributes ?? {})
              .map(([name, value]) => `${name}: ${value}`)
              .join(", "),
            "Own fences": fences?.items.length
              ? fences.items.map((it) => (
                  <div>
                    <FenceLink id={it.fence_id} name={it.name} />
                  </div>
                ))
              : null,
            Moving: position && motion(position),
            Position: position ? `${position.lat.toFixed(5)}, ${position.lng.toFixed(5)}` : "Too old to show",
            "Last ping": courier.last_ping_at && `${span(courier.last_ping_at, null)} ago`,
          }}
        />
      )}
      {courier && <History of={history} names="area" />}
      {courier && (
        <div class="buttons">
          <a href={url`#/orders?courier_id=${id}`}>Their orders</a>
          <a href={url`#/audit?courier_id=${id}`}>What operators have done to them</a>
        </div>
      )}
    </>
  );
}
