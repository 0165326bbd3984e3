// Getting in, and staying in touch with the server.

import { render, type VNode } from "preact";
import { useMemo } from "preact/hooks";
import { assess, type ClusterHealth } from "./api/cluster";
import { Api, Problem } from "./api/http";
import { parseMetrics, type Reading } from "./api/metrics";
import type { Cluster, Session } from "./api/state";
import { clock } from "./format";
import { FleetSwitch, NAMED_FLEET, shownFleet } from "./parts/fleet-switch";
import { SignIn, useToken } from "./parts/sign-in";
import { usePoll } from "./poll";
import { Shell } from "./shell";

const PULSE_MS = 1500;
const READINGS_KEPT = 80;

interface Pulse {
  session: Session;
  /** The calls in the fleet that is shown. It is null while no fleet is. */
  server: Api | null;
  readings: Reading[];
  cluster: ClusterHealth | null;
  /** Why the server, though it answers, can take no decision. */
  trouble: string | null;
}

async function takePulse(anyFleet: Api, last?: Pulse): Promise<Pulse> {
  const session = await anyFleet.get<Session>("console/session");
  const fleet = shownFleet(session.fleets);
  if (!fleet) return { session, server: null, trouble: null, readings: [], cluster: null };
  const server = anyFleet.inFleet(fleet);
  const askedAt = performance.now();
  const trouble = await server.text("readyz").then(
    () => null,
    (error: Error) => error.message,
  );
  const roundTripMs = performance.now() - askedAt;
  const values = parseMetrics(await server.text("metrics"));
  const readings = [...(last?.readings ?? []), { atMs: Date.now(), roundTripMs, values }];
  const cluster =
    session.node_id == null
      ? null
      : assess(await server.get<Cluster>("v1/cluster", { any_node: true }), session);
  return { session, server, trouble, cluster, readings: readings.slice(-READINGS_KEPT) };
}

function Console(): VNode {
  const [token, setToken] = useToken("server");
  // The page may be behind a proxy that adds a prefix to its path.
  const anyFleet = useMemo(() => new Api("The server", "", token), [token]);
  const pulse = usePoll(
    async (last?: Pulse & { anyFleet: Api }) => ({ ...(await takePulse(anyFleet, last)), anyFleet }),
    [anyFleet],
    PULSE_MS,
  );
  const [data, error] = [pulse.data?.anyFleet === anyFleet ? pulse.data : undefined, pulse.error];
  const signOut = (): void => {
    sessionStorage.clear();
    setToken(null);
  };

  if (error instanceof Problem && [401, 403].includes(error.status)) {
    return (
      <main class="door">
        <img src="console/icon.svg" alt="" width="44" height="44" />
        <SignIn title="Sign in to hexrank" refusal={token && error.message} onToken={setToken}>
          Any token with the role <code>read</code> can look. Changes need <code>admin</code>.
        </SignIn>
      </main>
    );
  }
  if (!data) {
    return (
      <main class="door">
        <p role="status">{error ? `${error.message}. Trying again…` : "Connecting…"}</p>
      </main>
    );
  }
  if (!data.server) {
    return (
      <main class="door">
        {NAMED_FLEET && <p role="alert">There is no fleet “{NAMED_FLEET}” that you may use.</p>}
        <FleetSwitch usable={data.session.fleets} shown={null} />
        {token && <button onClick={signOut}>Sign out</button>}
      </main>
    );
  }
  const lastHeard = clock(data.readings.at(-1)!.atMs);
  const alarm = error
    ? `Lost the server. What you see is from ${lastHeard}. Trying again…`
    : data.trouble && `The server can take no decisions: ${data.trouble}.`;
  return <Shell {...data} server={data.server} alarm={alarm} onSignOut={signOut} />;
}

render(<Console />, document.body.appendChild(document.createElement("div")));
