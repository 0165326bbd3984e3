// Getting in, and staying in touch with the server.

import { render, type VNode } from "preact";
import { useMemo } from "preact/hooks";
import { Api, Problem } from "./api/http";
import { parseMetrics, type Reading } from "./api/metrics";
import type { Session } from "./api/state";
import { clock } from "./format";
import { SignIn, useToken } from "./parts/sign-in";
import { usePoll } from "./poll";
import { Shell } from "./shell";

const PULSE_MS = 1500;
const READINGS_KEPT = 80;

interface Pulse {
  session: Session;
  readings: Reading[];
  /** Why the server, though it answers, can take no decision. */
  trouble: string | null;
}

async function takePulse(server: Api, last?: Pulse): Promise<Pulse> {
  const session = await server.get<Session>("console/session");
  const askedAt = performance.now();
  const trouble = await server.text("readyz").then(
    () => null,
    (error: Error) => error.message,
  );
  const roundTripMs = performance.now() - askedAt;
  const values = parseMetrics(await server.text("metrics"));
  const readings = [...(last?.readings ?? []), { atMs: Date.now(), roundTripMs, values }];
  return { session, trouble, readings: readings.slice(-READINGS_KEPT) };
}

function Console(): VNode {
  const [token, setToken] = useToken("server");
  // The page may be behind a proxy that adds a prefix to its path.
  const server = useMemo(() => new Api("The server", "", token), [token]);
  const pulse = usePoll(
    async (last?: Pulse & { server: Api }) => ({ ...(await takePulse(server, last)), server }),
    [server],
    PULSE_MS,
  );
  const [data, error] = [pulse.data?.server === server ? pulse.data : undefined, pulse.error];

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
  const lastHeard = clock(data.readings.at(-1)!.atMs);
  const alarm = error
    ? `Lost the server. What you see is from ${lastHeard}. Trying again…`
    : data.trouble && `The server can take no decisions: ${data.trouble}.`;
  const signOut = (): void => {
    sessionStorage.clear();
    setToken(null);
  };
  return <Shell {...data} alarm={alarm} onSignOut={signOut} />;
}

render(<Console />, document.body.appendChild(document.createElement("div")));
