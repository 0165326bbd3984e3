import type { VNode } from "preact";
import type { Override, RoutingReport } from "../api/orders";
import { clock, count, duration, milliseconds, percent, words } from "../format";
import { Badge, Failure, Figure, Title } from "../parts/show";
import { Table } from "../parts/table";
import { useOrders } from "../parts/with-orders";
import { usePoll } from "../poll";

const DAY_MS = 86_400_000;

function rule({ effect, scope }: Override): string {
  const what =
    typeof effect === "string"
      ? words(effect)
      : `Score ${effect.adjust_minor > 0 ? "+" : ""}${count(effect.adjust_minor)}`;
  const lists = Object.entries(scope).filter(([, names]) => names.length);
  return `${what} · ${lists.map(([kind, names]) => `${kind}: ${names.join(", ")}`).join(" · ")}`;
}

export function RoutingPage(): VNode {
  const api = useOrders();
  const since = (): string => new Date(Date.now() - DAY_MS).toISOString();
  const reported = usePoll(() => api.get<RoutingReport>("v1/routing/report", { since: since() }), [], 10_000);
  const polled = usePoll(() => api.get<{ overrides: Override[] }>("v1/routing/overrides"), [], 3000);
  const report = reported.data;
  const name = (it: Override): VNode => (
    <>
      <b>{it.override_id}</b>
      <small>
        {it.author}: “{it.reason}”
      </small>
    </>
  );
  return (
    <>
      <Title text="Shipment routing" />
      <Failure of={polled.error ? polled : reported} />
      {report && (
        <section>
          <h2>The last 24 hours</h2>
          <div class="figures">
            <Figure name="Decisions" value={count(report.decisions)} />
            <Figure name="Predicted on time" value={percent(report.predicted_on_time_rate)} />
            <Figure name="Delivered on time" value={percent(report.on_time_rate)} />
            <Figure name="Cost of an order" value={count(report.cost_per_order_minor)} />
            <Figure name="Fallbacks" value={percent(report.fallback_rate)} />
            <Figure name="Deciding, p99" value={milliseconds(report.p99_ms)} />
          </div>
        </section>
      )}
      <section>
        <h2>Overrides</h2>
        <Table
          name="Overrides"
          rows={polled.data?.overrides}
          id={(it) => it.override_id}
          empty="There are none."
          columns={[
            { name: "Override", cell: name },
            { name: "Rule", cell: rule },
            {
              name: "State",
              cell: (it) => <Badge name={it.live ? (it.shadow ? "shadow" : "active") : "ended"} />,
            },
            { name: "Age", cell: (it) => duration(it.age_s), isEnd: true },
            { name: "Ends", cell: (it) => clock(it.ends_at), isEnd: true },
            { name: "Decisions changed", cell: (it) => count(it.decisions_changed), isEnd: true },
            { name: "Cost", cell: (it) => count(it.cost_minor), isEnd: true },
          ]}
        />
        <p class="quiet">
          Costs are shipping plus the expected penalty, in minor units such as cents. A shadow override
          changes nothing, and shows what it would cost.
        </p>
      </section>
    </>
  );
}
