// The frame around the pages, and which page an address shows.

import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { url } from "./api/http";
import { DeskContext, type Desk } from "./context";
import { Atlas } from "./map/atlas";
import { AreaPage } from "./pages/area";
import { EditArea, NewArea } from "./pages/area-form";
import { AreasPage } from "./pages/areas";
import { CourierPage } from "./pages/courier";
import { FleetPage } from "./pages/fleet";
import { OrderPage } from "./pages/order";
import { OrdersPage } from "./pages/orders";
import { RoutingPage } from "./pages/routing";
import { ServerPage } from "./pages/server";
import { ZonesPage } from "./pages/zones";
import { FleetSwitch } from "./parts/fleet-switch";
import { WithOrders } from "./parts/with-orders";

const TABS = ["Fleet", "Areas", "Orders", "Zones", "Routing", "Server"] as const;
type Tab = (typeof TABS)[number];
const WITHOUT_MAP: Tab[] = ["Routing", "Server"];

function pageAt(hash: string): [Tab, VNode] {
  const [name, encoded] = hash.split("/").slice(1);
  // Unlike decodeURIComponent, this does not throw on a mistyped address.
  const id = new URLSearchParams(`id=${encoded ?? ""}`).get("id");
  switch (name) {
    case "couriers":
      return ["Fleet", id ? <CourierPage id={id} /> : <FleetPage />];
    case "areas":
      return ["Areas", id ? <AreaPage id={id} /> : <AreasPage />];
    case "edit-area":
      return ["Areas", id ? <EditArea id={id} /> : <NewArea />];
    case "orders":
      return ["Orders", <WithOrders>{id ? <OrderPage id={id} /> : <OrdersPage />}</WithOrders>];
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

interface Props extends Omit<Desk, "atlas"> {
  alarm: string | null;
  onSignOut(): void;
}

export function Shell({ server, session, readings, alarm, onSignOut }: Props): VNode {
  const hash = useHash();
  const [tab, page] = pageAt(hash);
  const hasMap = !WITHOUT_MAP.includes(tab);
  const atlas = useMemo(() => new Atlas(server, session), [server]);
  const [panel, frame] = [useRef<HTMLElement>(null), useRef<HTMLDivElement>(null)];
  const firstHash = useRef<string | null>(hash);

  useLayoutEffect(() => atlas.mount(frame.current!), [atlas]);
  useEffect(() => {
    document.title = `${tab} · hexrank`;
    // The keyboard goes on from the new page, as it would after a load.
    if (hash !== firstHash.current) {
      firstHash.current = null;
      panel.current?.focus();
    }
  }, [hash]);

  return (
    <DeskContext.Provider value={{ server, session, readings, atlas }}>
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
          <span class={`pulse ${alarm ? "bad" : "good"}`}>{alarm ? "Not live" : "Live"}</span>
          {!session.is_admin && <span class="badge">Read only</span>}
          {server.token && <button onClick={onSignOut}>Sign out</button>}
        </header>
        <div role="alert" class="alarm">
          {alarm}
        </div>
        <div class={`work ${hasMap ? "with-map" : ""} ${alarm ? "stale" : ""}`}>
          <main key={hash} ref={panel} tabIndex={-1}>
            {page}
          </main>
          <div key="map" ref={frame} class="map-frame" hidden={!hasMap} />
        </div>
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
