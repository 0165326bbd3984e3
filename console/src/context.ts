import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { ClusterHealth } from "./api/cluster";
import type { Api } from "./api/http";
import type { Reading } from "./api/metrics";
import type { Session } from "./api/state";
import type { Atlas } from "./map/atlas";
import type { Question } from "./parts/form";

/** What every page has, once the server has let the user in. */
export interface Desk {
  server: Api;
  session: Session;
  /** Of the server's metrics, oldest first. */
  readings: Reading[];
  /** It is null on a single server. */
  cluster: ClusterHealth | null;
  atlas: Atlas;
  /** Opens a dialog, which outlasts the row or the button that it came from. */
  ask(question: Question): void;
  setOrdersLost(isLost: boolean): void;
}

export const DeskContext = createContext<Desk>(null!);

export function useDesk(): Desk {
  return useContext(DeskContext);
}

/** Pings and commands go to the leader, so a follower has no count of them. */
export function isFollower({ session, cluster }: Desk): boolean {
  return cluster != null && cluster.leader?.node_id !== session.node_id;
}
