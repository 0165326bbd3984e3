// What the state of a cluster means for whoever is on call.

import type { Cluster, Session } from "./state";

/** Each node asks the others every second. */
const DOWN_AFTER_MS = 3500;

export type Node = Cluster["nodes"][number] & {
  isDown: boolean;
  /** Where it serves the console, if it is another node and has said. */
  console?: string;
};

export interface ClusterHealth {
  term: number;
  nodes: Node[];
  /** It is absent if there is none, or if the last one is down. */
  leader?: Node;
  /** How many more voters can be lost. It is negative once the majority is gone. */
  spare: number;
}

export function assess(
  { term, leader, nodes: listed }: Cluster,
  { node_id, contacts }: Session,
): ClusterHealth {
  const nodes = listed.map((node) => {
    const contact = contacts.find((it) => it.node_id === node.node_id);
    const silences = [contact?.silent_ms, node.silent_ms].map((ms) => ms ?? Infinity);
    const isDown = node.node_id !== node_id && Math.min(...silences) > DOWN_AFTER_MS;
    return { ...node, isDown, console: contact && `${location.protocol}//${contact.http}/` };
  });
  const voters = nodes.filter((node) => node.role !== "learner");
  const spare = voters.filter((node) => !node.isDown).length - Math.floor(voters.length / 2) - 1;
  return {
    term,
    nodes,
    spare,
    leader: nodes.find((node) => node.node_id === leader && !node.isDown && spare >= 0),
  };
}

export function tellSpare({ spare }: ClusterHealth): string {
  if (spare < 0) return "The majority is gone, so no decision can be made.";
  return spare ? `${spare} more can be lost.` : "No more can be lost.";
}

/** Returns null while all nodes answer. */
export function tellLosses(health: ClusterHealth): string | null {
  const down = health.nodes.filter((node) => node.isDown).map((node) => node.node_id);
  if (!down.length) return null;
  return `${down.length > 1 ? `Nodes ${down.join(" and ")} are` : `Node ${down[0]} is`} down. ${tellSpare(health)}`;
}
