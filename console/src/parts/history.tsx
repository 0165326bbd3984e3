// A courier's or an area's history, in plain words.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Page, QueueEvent } from "../api/state";
import { useDesk } from "../context";
import { clock, duration, words } from "../format";
import { usePoll, type Polled } from "../poll";
import { AreaLink, CourierLink, Failure, Timeline } from "./show";

const SHOWN_AT_FIRST = 20;
/** A server keeps this many of an area by default. */
const MAX_HELD = 500;

const WHY_GONE: Record<string, string> = {
  expired: "no ping came for longer than the heartbeat allows",
  left_area: "they stayed outside the area past the grace",
  offline: "they went offline",
  matched: "they took a job or went on a trip",
  ineligible: "they were blocked, or lack a required tag",
  missed: "they missed too many reservations",
  manual: "an operator removed them",
  area_removed: "the area was deleted",
  deleted: "they were erased",
  taken_over: "an overlapping area took them over",
  rebuilt: "an operator rebuilt the queue",
  reinstated: "an operator put them in another queue",
};

const WHY_FORFEITED: Record<string, string> = {
  expired: "they did not come back in time",
  left_area: "they had driven off, or joined a queue afresh",
};

const HAPPENINGS: Record<string, string> = {
  "joined dwelled": "Joined the queue",
  "joined restored": "Was heard again, and got their place back",
  "joined with_pass": "Joined with a priority pass",
  "joined admitted": "Was admitted from the waitlist",
  "waitlisted dwelled": "Found the queue full, and joined the waitlist",
  "joined reinstated": "Was given their place back",
  "joined rebuilt": "Was put in the queue by a rebuild",
  "member manual": "Was moved",
  "member reinstated": "Was moved back",
  "member rebuilt": "Was moved by a rebuild",
  "waitlisted reinstated": "Was given their place back, on the waitlist",
  "waitlisted rebuilt": "Was put on the waitlist by a rebuild",
  "member missed": "Missed a reservation, and was moved back",
  "job completed": "Completed a job",
  "job released": "Was released from a job",
  "pass created": "Was granted a priority pass",
  "pass consumed": "Used a priority pass",
  "pass cancelled": "Had a priority pass revoked",
  "pass expired": "Let a priority pass run out",
  "waitlisted with_pass": "Found the queue full, and joined the waitlist with a pass",
  "waitlisted restored": "Was heard again, and joined the waitlist of a full queue",
};

const OFFERS: Record<string, (offer: string) => string> = {
  offered: (offer) => `Was given ${offer}`,
  accepted: (offer) => `Accepted ${offer}`,
  declined: (offer) => `Declined ${offer}`,
  expired: (offer) => `Let ${offer} lapse`,
  cancelled: (offer) => `Had ${offer} cancelled`,
  withdrawn: (offer) => `Had ${offer} withdrawn`,
};

const LOSSES: Record<string, string> = {
  left: "Left the queue",
  left_waitlist: "Left the waitlist",
  forfeited: "Lost the place kept for them",
};

function grounds({ evidence, other_area_id }: QueueEvent): string {
  const parts = [
    evidence?.silent_s && `silent for ${duration(evidence.silent_s)}`,
    evidence?.outside_m && `${Math.round(evidence.outside_m)} m outside`,
    evidence?.accuracy_m && `accurate to ${Math.round(evidence.accuracy_m)} m`,
    other_area_id && `now in ${other_area_id}`,
  ].filter(Boolean);
  return parts.length ? ` (${parts.join(", ")})` : "";
}

export function tell(event: QueueEvent, isOnWaitlist = false): string {
  const { type, reason, position, by, area_id } = event;
  const where = position
    ? ` ${type === "member" ? "to" : "at"} position ${position}${isOnWaitlist ? " on the waitlist" : ""}`
    : "";
  const plainly = words(reason).toLowerCase();
  const why = (type === "forfeited" && WHY_FORFEITED[reason]) || (WHY_GONE[reason] ?? plainly);
  const ofOffer = type === "offer" ? OFFERS[reason]?.(area_id ? "a reservation" : "an offer") : undefined;
  const sentence = LOSSES[type]
    ? `${LOSSES[type]}${where}: ${why}${grounds(event)}`
    : (ofOffer ?? HAPPENINGS[`${type} ${reason}`] ?? `${words(type)} ${plainly}`) + where;
  const author = by.token ? `${by.author}, with the token ${by.token}` : by.author;
  return by.author ? `${sentence}. ${author}: “${by.note}”` : `${sentence}.`;
}

/** Returns the moves that were made on a waitlist. Their events do not say so, but those before them do. */
function movesOnWaitlist(events: QueueEvent[]): Set<QueueEvent> {
  const waitlisted = new Set<string | undefined>();
  const isSuchAMove = ({ type, courier_id }: QueueEvent): boolean => {
    if (type === "waitlisted") waitlisted.add(courier_id);
    if (type === "joined" || type === "left_waitlist") waitlisted.delete(courier_id);
    return type === "member" && waitlisted.has(courier_id);
  };
  return new Set(events.filter(isSuchAMove));
}

function inArea(event: QueueEvent, sentence: string): VNode {
  return (
    <>
      {sentence}
      <small>{event.area_id && <AreaLink id={event.area_id} />}</small>
    </>
  );
}

export function byCourier(event: QueueEvent, sentence: string): VNode {
  if (!event.courier_id) return <>{sentence}</>;
  return (
    <>
      <CourierLink id={event.courier_id} /> {sentence.charAt(0).toLowerCase() + sentence.slice(1)}
    </>
  );
}

/** `path` is that of the courier or the area. The events are oldest first. */
export function useHistory(path: string): Polled<QueueEvent[]> {
  const { server } = useDesk();
  const read = async (last: QueueEvent[] = []): Promise<QueueEvent[]> => {
    const query = { after: last.at(-1)?.seq, limit: 100_000 };
    const { items } = await server.get<Page<QueueEvent>>(`${path}/history`, query);
    return items.length ? [...last, ...items].slice(-MAX_HELD) : last;
  };
  return usePoll(read, [path]);
}

/** Each line of an area's history names the courier, and the other way round. */
export function History({
  of,
  names,
}: {
  of: Polled<QueueEvent[]>;
  names: "area" | "courier";
}): VNode | null {
  const [showsAll, setShowsAll] = useState(false);
  if (!of.data) return null;
  const [onWaitlist, line] = [movesOnWaitlist(of.data), names === "area" ? inArea : byCourier];
  const moments = of.data.slice(showsAll ? 0 : -SHOWN_AT_FIRST).map((event) => ({
    key: event.seq,
    time: clock(event.at),
    isBad: event.type in LOSSES && event.reason !== "matched",
    text: line(event, tell(event, onWaitlist.has(event))),
  }));
  const hidden = of.data.length - moments.length;
  return (
    <section>
      <h2>History</h2>
      <Failure of={of} />
      <Timeline moments={moments} />
      {hidden > 0 && <button onClick={() => setShowsAll(true)}>Show {hidden} earlier</button>}
      {!hidden && moments.length >= SHOWN_AT_FIRST && (
        <p class="quiet">The server keeps only the latest events, so there may have been earlier ones.</p>
      )}
    </section>
  );
}
