// The frame around the pages, and which page an address shows.

import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { tellLosses } from "./api/cluster";
import { url } from "./api/http";
import { DeskContext, type Desk } from "./context";
import { useKeptScroll } from "./kept";
import { Atlas } from "./map/atlas";
import { AreaPage } from "./pages/area";
import { EditArea, NewArea } from "./pages/area-form";
import { AreasPage } from "./pages/areas";
import { AuditPage } from "./pages/audit";
import { CourierPage } from "./pages/courier";
import { FencePage, FencesPage } from "./pages/fences";
import { FleetPage } from "./pages/fleet";
import { OrderPage } from "./pages/order";
import { OrdersPage } from "./pages/orders";
import { RebuildPage } from "./pages/rebuild";
import { RoutingPage } from "./pages/routing";
import { ServerPage } from "./pages/server";
import { ZonesPage } from "./pages/zones";
import { FleetSwitch } from "./parts/fleet-switch";
import { Dialog, type Question } from "./parts/form";
import { OtherConsoles } from "./parts/nodes";
import { WithOrders } from "./parts/with-orders";

const TABS = ["Fleet", "Areas", "Fences", "Orders", "Zones", "Routing", "Audit", "Server"] as const;
type Tab = (typeof TABS)[number];
const WITHOUT_MAP: Tab[] = ["Routing", "Audit", "Server"];

function pageAt(hash: string): [Tab, VNode] {
  const [path = "", query] = hash.split("?");
  const [name, encoded] = path.split("/").slice(1);
  const asked = Object.fromEntries(new URLSearchParams(query));
  // Unlike decodeURIComponent, this does not throw on a mistyped address.
  const id = new URLSearchParams(`id=${encoded ?? ""}`).get("id");
  switch (name) {
    case "couriers":
      return ["Fleet", id ? <CourierPage id={id} /> : <FleetPage />];
    case "areas":
      return ["Areas", id ? <AreaPage id={id} /> : <AreasPage />];
    case "edit-area":
      return ["Areas", id ? <EditArea id={id} /> : <NewArea />];
    case "rebuild":
      return ["Areas", id ? <RebuildPage id={id} /> : <AreasPage />];
    case "fences":
      return ["Fences", id ? <FencePage id={id} /> : <FencesPage />];
    case "audit":
      return ["Audit", <AuditPage asked={asked} />];
    case "orders":
      return ["Orders", <WithOrders>{id ? <OrderPage id={id} /> : <OrdersPage asked={asked} />}</WithOrders>];
    case "zones":
      return ["Zones", <WithOrders>{<ZonesPage />}</WithOrders>];
    case "routing":
      return ["Routing", <WithOrders>{<RoutingPage />}</WithOrders>];
    case "server":
      return ["Server", <ServerPage />];
    default:
      return ["Fleet", <FleetPage />];
  }
}

function useHash(): string {
  const [hash, setHash] = useState(location.hash);
  useLayoutEffect(() => {
    const follow = (): void => setHash(location.hash);
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return hash;
}

interface Props extends Pick<Desk, "server" | "session" | "readings" | "cluster"> {
  alarm: string | null;
  onSignOut(): void;
}

export function Shell({ server, session, readings, cluster, alarm, onSignOut }: Props): VNode {
  const hash = useHash();
  const [tab, page] = pageAt(hash);
  const hasMap = !WITHOUT_MAP.includes(tab);
  const atlas = useMemo(() => new Atlas(server, session), [server]);
  const [panel, frame] = [useRef<HTMLElement>(null), useRef<HTMLDivElement>(null)];
  const firstHash = useRef<string | null>(hash);
  const [question, ask] = useState<Question | null>(null);
  const [areOrdersLost, setOrdersLost] = useState(false);
  const losses = cluster && tellLosses(cluster);
  const [pulse, tone] =
    alarm || areOrdersLost ? ["Not live", "bad"] : losses ? ["Degraded", "poor"] : ["Live", "good"];

  useKeptScroll(panel, hash);
  useLayoutEffect(() => atlas.mount(frame.current!), [atlas]);
  useEffect(() => {
    document.title = `${tab} · hexrank`;
    // The keyboard goes on from the new page, as it would after a load.
    if (hash !== firstHash.current) {
      firstHash.current = null;
      panel.current?.focus({ preventScroll: true });
    }
  }, [hash]);

  return (
    <DeskContext.Provider value={{ server, session, readings, cluster, atlas, ask, setOrdersLost }}>
      <div class="shell">
        <header>
          <span class="brand">
            <img src="console/icon.svg" alt="" width="22" height="22" /> hexrank
          </span>
          {(session.fleets.length > 1 || server.fleet !== "default") && (
            <FleetSwitch usable={session.fleets} shown={server.fleet} />
          )}
          <nav aria-label="Pages">
            {TABS.map((name) => (
              <a href={`#/${name.toLowerCase()}`} aria-current={name === tab ? "page" : undefined}>
                {name}
              </a>
            ))}
          </nav>
          <Find />
          <span class={`pulse ${tone}`}>{pulse}</span>
          {!session.is_admin && <span class="badge">Read only</span>}
          {server.token && <button onClick={onSignOut}>Sign out</button>}
        </header>
        <div role="alert" class={`alarm ${alarm ? "" : "poor"}`}>
          {(alarm || losses) && (
            <>
              {losses} {alarm} <OtherConsoles />
            </>
          )}
        </div>
        <div class={`work ${hasMap ? "with-map" : ""} ${alarm ? "stale" : ""}`}>
          <main key={hash} ref={panel} tabIndex={-1}>
            {page}
          </main>
          <div key="map" ref={frame} class="map-frame" hidden={!hasMap} />
        </div>
        {question && <Dialog {...question} onClose={() => ask(null)} />}
      </div>
    </DeskContext.Provider>
  );
}

function Find(): VNode {
  const go = (event: SubmitEvent): void => {
    event.preventDefault();
    const field = (event.currentTarget as HTMLFormElement).querySelector("input")!;
    const id = field.value.trim();
    location.hash = /^ord_[0-9a-f]{30}$/.test(id) ? url`/orders/${id}` : url`/couriers/${id}`;
    field.value = "";
  };
  return (
    <form role="search" onSubmit={go}>
      <input type="search" required placeholder="Courier or order id" aria-label="Courier or order id" />
    </form>
  );
}
