// Shipment routing: how it has gone, and the shipments that need a person.

import type { VNode } from "preact";
import { url } from "../api/http";
import type { RoutingReport, Shipment } from "../api/orders";
import { clock, count, milliseconds, money, percent, words } from "../format";
import { useKept } from "../kept";
import { daysAgo, FilterForm, Period, type Filters } from "../parts/filters";
import { Action } from "../parts/form";
import { Badge, Failure, Figure, Title } from "../parts/show";
import { Pager, Table, usePaging } from "../parts/table";
import { useOrders } from "../parts/with-orders";
import { usePoll } from "../poll";
import { Overrides } from "./routing-overrides";

const FALLBACKS: Record<string, string> = {
  no_option: "No option was left",
  conflicts: "Other orders took its options",
  timeout: "The state server did not answer in time",
};

export function RoutingPage(): VNode {
  const api = useOrders();
  // Parcels take days, so a shorter period has few deliveries.
  const [filters, setFilters] = useKept<Filters>("filters", { days: "7" });
  const reported = usePoll(
    () => api.get<RoutingReport>("v1/routing/report", { since: daysAgo(filters.days) }),
    [filters],
    30_000,
  );
  const report = reported.data;
  return (
    <>
      <Title text="Shipment routing" />
      <FilterForm filters={filters} onChange={setFilters}>
        <Period label="Parcels decided in" days={filters.days} />
      </FilterForm>
      <Failure of={reported} />
      {report && (
        <div class="figures">
          <Figure name="Decisions" value={count(report.decisions)} />
          <Figure name="Predicted on time" value={percent(report.predicted_on_time_rate)} />
          <Figure
            name="Delivered on time"
            value={percent(report.on_time_rate)}
            note={`of ${count(report.delivered)} delivered so far`}
          />
          <Figure
            name="Cost of an order"
            value={money(report.cost_per_order_minor, report.currency)}
            note={!report.currency && "routing.currency is not set"}
          />
          <Figure name="Fallbacks" value={percent(report.fallback_rate)} />
          <Figure name="Deciding, p99" value={milliseconds(report.p99_ms)} />
        </div>
      )}
      {(report || reported.error) && <Overrides currency={report?.currency ?? null} />}
      <Reviews />
    </>
  );
}

function Reviews(): VNode {
  const [api, paging] = [useOrders(), usePaging()];
  const page = usePoll(
    () =>
      api.get<{ shipments: Shipment[]; next?: string | null }>("v1/routing/reviews", {
        after: paging.cursor,
      }),
    [paging.cursor],
    3000,
  );
  const buttons = ({ order_id, shop, status }: Shipment): VNode => {
    const post = (verb: string) => () =>
      api.post(url`v1/shipments/${order_id}/${verb}` + (shop ? url`?shop=${shop}` : "")).then(page.refresh);
    return (
      <>
        <Action action="Mark as reviewed" on={order_id} isInRow onSubmit={post("reviewed")}>
          <p class="quiet">It leaves this list, and stays as it is.</p>
        </Action>
        {["reserved", "unreserved", "confirmed"].includes(status) && (
          <Action action="Cancel shipment" on={order_id} isInRow onSubmit={post("cancel")}>
            <p class="quiet">
              Its stock and its carrier's capacity are freed. Its order id cannot be routed again.
            </p>
          </Action>
        )}
      </>
    );
  };
  const how = ({ choice }: Shipment): string =>
    choice?.parcels.map((it) => `${it.carrier_id} from ${it.warehouse_id}`).join(", ") ?? "–";
  return (
    <section>
      <h2>To review</h2>
      <Failure of={page} />
      <Table
        name="Reviews"
        rows={page.data?.shipments}
        id={(it) => JSON.stringify([it.shop, it.order_id])}
        empty="There are none."
        columns={[
          {
            name: "Order",
            cell: (it) => [
              it.order_id,
              <small>{[it.shop, clock(it.decided_at)].filter(Boolean).join(" · ")}</small>,
            ],
          },
          {
            name: "Why",
            cell: ({ fallback }) =>
              fallback ? (FALLBACKS[fallback] ?? words(fallback)) : "Nothing can ship it",
          },
          { name: "Ships by", cell: how },
          { name: "Status", cell: (it) => <Badge name={it.status} />, isEnd: true },
          { name: "Actions", cell: buttons, isEnd: true },
        ]}
      />
      <Pager paging={paging} next={page.data?.next} />
    </section>
  );
}
