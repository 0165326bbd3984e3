import type { VNode } from "preact";
import { rates } from "../api/metrics";
import { isFollower, useDesk } from "../context";
import { count } from "../format";
import { ConsoleLink } from "./nodes";
import { Figure } from "./show";

const COUNTED_BY_THE_LEADER = ["pings", "commands"];

/** How fast one of the server's counters rises. */
export function Rate({
  name,
  counter,
  hasTrend,
}: {
  name: string;
  counter: string;
  hasTrend?: boolean;
}): VNode {
  const desk = useDesk();
  const [label, trend, leader] = [`${name} a second`, rates(desk.readings, counter), desk.cluster?.leader];
  if (isFollower(desk) && COUNTED_BY_THE_LEADER.includes(counter)) {
    const note = [
      "Only the leader counts these",
      leader?.console && [": see ", <ConsoleLink node={leader} />],
    ];
    return <Figure name={label} value="–" note={note} />;
  }
  return <Figure name={label} value={count(trend.at(-1))} trend={hasTrend ? trend : undefined} />;
}
