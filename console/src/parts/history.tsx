// A courier's or an area's queue events, in plain words.

import type { VNode } from "preact";
import type { Page, QueueEvent } from "../api/state";
import { useDesk } from "../context";
import { clock, words } from "../format";
import { usePoll } from "../poll";
import { AreaLink, CourierLink, Timeline } from "./show";

const SHOWN = 20;
const LOSSES = ["left", "left_waitlist", "forfeited"];

const WHY_GONE: Record<string, string> = {
  expired: "no ping came for longer than the heartbeat allows",
  left_area: "they stayed outside the area past the grace",
  offline: "they went offline",
  matched: "they took a job",
  ineligible: "they were blocked, or lack a required tag",
  missed: "they missed too many reservations",
  manual: "an operator removed them",
  area_removed: "the area was deleted",
};

const HAPPENINGS: Record<string, string> = {
  "joined dwelled": "Joined the queue",
  "joined restored": "Was heard again, and got their place back",
  "joined with_pass": "Joined with a priority pass",
  "joined admitted": "Was admitted from the waitlist",
  "waitlisted dwelled": "Found the queue full, and joined the waitlist",
  "member leaving": "Strayed outside, and the grace began",
  "member returned": "Came back within the grace",
  "member manual": "Was moved by an operator",
  "member missed": "Was moved back for missing a reservation",
  "offer declined": "Declined a reservation",
  "offer expired": "Let a reservation lapse",
  "pass created": "Was granted a priority pass",
  "forfeited expired": "Lost the place kept for them: they were not heard again in time",
};

export function tell({ type, reason, position, by }: QueueEvent): string {
  const what =
    type === "left"
      ? "Left the queue"
      : type === "left_waitlist"
        ? "Left the waitlist"
        : "Lost the place kept for them";
  const at = position ? ` at position ${position}` : "";
  const known = HAPPENINGS[`${type} ${reason}`];
  const plainly = words(reason).toLowerCase();
  const sentence = known
    ? known + (type === "forfeited" ? "" : at)
    : LOSSES.includes(type)
      ? `${what}${at}: ${WHY_GONE[reason] ?? plainly}`
      : `${words(type)} ${plainly}`;
  return by.author ? `${sentence}. ${by.author}: “${by.note}”` : `${sentence}.`;
}

/** `path` is that of the courier or the area, and each line names the other. */
export function History({ path, names }: { path: string; names: "area" | "courier" }): VNode | null {
  const { server } = useDesk();
  const { data } = usePoll(
    async (last: QueueEvent[] = []) => {
      const query = { after: last.at(-1)?.seq, limit: 100_000 };
      const { items } = await server.get<Page<QueueEvent>>(`${path}/history`, query);
      return [...last, ...items].slice(-SHOWN);
    },
    [path],
  );
  const moments = data?.map((event) => ({
    key: event.seq,
    time: clock(event.at),
    isBad: LOSSES.includes(event.type) && event.reason !== "matched",
    text: (
      <>
        {names === "area" && event.area_id && <AreaLink id={event.area_id} />}
        {names === "courier" && event.courier_id && <CourierLink id={event.courier_id} />} {tell(event)}
      </>
    ),
  }));
  return moments ? (
    <section>
      <h2>History</h2>
      <Timeline moments={moments} />
    </section>
  ) : null;
}
