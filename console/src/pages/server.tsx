// The server itself: rates, latency, the cluster, counters and leases.

import type { VNode } from "preact";
import { between, quantile, total } from "../api/metrics";
import type { Counter, Lease, Page } from "../api/state";
import { useDesk } from "../context";
import { count, milliseconds, span } from "../format";
import { Nodes } from "../parts/nodes";
import { Rate } from "../parts/rate";
import { Failure, Figure, Meter, Title } from "../parts/show";
import { Pager, Table, usePaging, type Column } from "../parts/table";
import { usePoll } from "../poll";

const RATES = { pings: "Pings", queries: "Reads", commands: "Commands", refusals: "Refusals" };
const GAUGES = {
  couriers: "Couriers",
  queued_couriers: "In queues",
  live_offers: "Live offers",
  open_jobs: "Open jobs",
  open_holds: "Open holds",
  connections: "Connections",
  backlog: "Backlog",
};
/** A token that is confined to fleets is not told these, since every fleet adds to them. */
const OF_ALL_FLEETS = ["refusals", "connections", "backlog", "Log sync, p50", "Log sync, p99"];

export function ServerPage(): VNode {
  const { readings, session, cluster } = useDesk();
  const syncMs = (share: number): (number | null)[] =>
    between(readings, (before, now) => quantile(before, now, "log_sync_seconds", share)).map(
      (it) => it && it * 1000,
    );
  const latencies = {
    "Log sync, p50": syncMs(0.5),
    "Log sync, p99": syncMs(0.99),
    "Round trip from here": readings.map((it) => it.roundTripMs),
  };
  const shown = <T,>(figures: Record<string, T>): [string, T][] =>
    Object.entries(figures).filter(([key]) => !(session.is_confined && OF_ALL_FLEETS.includes(key)));
  const node = session.node_id == null ? "a single server" : `node ${session.node_id}`;
  return (
    <>
      <Title kind={`hexrank ${session.version}, ${node}`} text="Server" />
      <div class="figures">
        {shown(RATES).map(([counter, name]) => (
          <Rate name={name} counter={counter} hasTrend />
        ))}
        {shown(latencies).map(([name, trend]) => (
          <Figure name={name} value={milliseconds(trend.at(-1))} trend={trend} />
        ))}
      </div>
      <div class="figures">
        {shown(GAUGES).map(([gauge, name]) => (
          <Figure name={name} value={count(total(readings.at(-1)!, gauge))} />
        ))}
      </div>
      {cluster && <Nodes health={cluster} />}
      <div class="halves">
        <List<Counter>
          name="Counters"
          id={(it) => it.counter_id}
          columns={[
            { name: "Counter", cell: (it) => it.counter_id },
            { name: "Full", cell: (it) => <Meter part={it.used} whole={it.limit} />, isEnd: true },
            { name: "Used", cell: (it) => count(it.used), isEnd: true },
            { name: "Of it held", cell: (it) => count(it.held), isEnd: true },
            { name: "Limit", cell: (it) => count(it.limit), isEnd: true },
          ]}
        />
        <List<Lease>
          name="Leases"
          id={(it) => it.name}
          columns={[
            { name: "Lease", cell: (it) => it.name },
            { name: "Holder", cell: (it) => it.holder },
            { name: "Token", cell: (it) => it.token, isEnd: true },
            { name: "Runs out in", cell: (it) => span(null, it.expires_at), isEnd: true },
          ]}
        />
      </div>
    </>
  );
}

function List<T>({ name, id, columns }: { name: string; id(row: T): string; columns: Column<T>[] }): VNode {
  const { server } = useDesk();
  const paging = usePaging(name);
  const query = { after: paging.cursor, limit: 15 };
  const page = usePoll(() => server.get<Page<T>>(`v1/${name.toLowerCase()}`, query), [paging.cursor]);
  return (
    <section>
      <h2>{name}</h2>
      <Failure of={page} />
      <Table name={name} rows={page.data?.items} id={id} columns={columns} empty="There are none." />
      <Pager paging={paging} next={page.data?.next} />
    </section>
  );
}
