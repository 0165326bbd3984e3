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

  const departure = place?.last_departure;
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
