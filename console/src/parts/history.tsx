// A courier's or an area's history, in plain words.

import type { VNode } from "preact";
import type { Page, QueueEvent } from "../api/state";
import { useDesk } from "../context";
import { clock, duration, words } from "../format";
import { usePoll } from "../poll";
import { AreaLink, CourierLink, Failure, Timeline } from "./show";

const SHOWN = 20;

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

export function tell(event: QueueEvent): string {
  const { type, reason, position, by, area_id } = event;
  const where = position ? ` ${type === "member" ? "to" : "at"} position ${position}` : "";
  const plainly = words(reason).toLowerCase();
  const why = (type === "forfeited" && WHY_FORFEITED[reason]) || (WHY_GONE[reason] ?? plainly);
  const ofOffer = type === "offer" ? OFFERS[reason]?.(area_id ? "a reservation" : "an offer") : undefined;
  const sentence = LOSSES[type]
    ? `${LOSSES[type]}${where}: ${why}${grounds(event)}`
    : (ofOffer ?? HAPPENINGS[`${type} ${reason}`] ?? `${words(type)} ${plainly}`) + where;
  const author = by.token ? `${by.author}, with the token ${by.token}` : by.author;
  return by.author ? `${sentence}. ${author}: “${by.note}”` : `${sentence}.`;
}

function inArea(event: QueueEvent): VNode {
  return (
    <>
      {tell(event)}
      <small>{event.area_id && <AreaLink id={event.area_id} />}</small>
    </>
  );
}

function byCourier(event: QueueEvent): VNode {
  const sentence = tell(event);
  if (!event.courier_id) return <>{sentence}</>;
  return (
    <>
      <CourierLink id={event.courier_id} /> {sentence.charAt(0).toLowerCase() + sentence.slice(1)}
    </>
  );
}

/** `path` is that of the courier or the area, and each line names the other. */
export function History({ path, names }: { path: string; names: "area" | "courier" }): VNode | null {
  const { server } = useDesk();
  const polled = usePoll(
    async (last: QueueEvent[] = []) => {
      const query = { after: last.at(-1)?.seq, limit: 100_000 };
      const { items } = await server.get<Page<QueueEvent>>(`${path}/history`, query);
      return [...last, ...items].slice(-SHOWN);
    },
    [path],
  );
  const moments = polled.data?.map((event) => ({
    key: event.seq,
    time: clock(event.at),
    isBad: event.type in LOSSES && event.reason !== "matched",
    text: names === "area" ? inArea(event) : byCourier(event),
  }));
  return moments ? (
    <section>
      <h2>History</h2>
      <Failure of={polled} />
      <Timeline moments={moments} />
    </section>
  ) : null;
}
