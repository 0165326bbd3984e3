import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Api } from "./api/http";
import type { Reading } from "./api/metrics";
import type { Session } from "./api/state";
import type { Atlas } from "./map/atlas";

/** What every page has, once the server has let the user in. */
export interface Desk {
  server: Api;
  session: Session;
  /** Of the server's metrics, oldest first. */
  readings: Reading[];
  atlas: Atlas;
}

export const DeskContext = createContext<Desk>(null!);

export function useDesk(): Desk {
  return useContext(DeskContext);
}
