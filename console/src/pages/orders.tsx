import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { url } from "../api/http";
import { OPEN_STATES, type Alerts, type Order, type OrderCounts, type OrderState } from "../api/orders";
import { count, money, span, words } from "../format";
import { Badge, Failure, Meter, Title } from "../parts/show";
import { Pager, Table, usePaging } from "../parts/table";
import { useOrders } from "../parts/with-orders";
import { usePoll } from "../poll";

export function OrdersPage(): VNode {
  const api = useOrders();
  const [state, setState] = useState<OrderState | null>(null);
  const paging = usePaging();
  const counts = usePoll(() => api.get<OrderCounts>("v1/order-counts"), [], 2000);
  const alerts = usePoll(() => api.get<Alerts>("v1/alerts"), [], 5000);
  const query = { state, open: state ? null : true, after: paging.cursor, limit: 25 };
  const list = usePoll(
    () => api.get<{ orders: Order[]; next: string | null }>("v1/orders", query),
    [state, paging.cursor],
    2000,
  );

  const inState = (name: OrderState): number =>
    Object.values(counts.data?.zones ?? {}).reduce((sum, zone) => sum + (zone[name] ?? 0), 0);
  const open = OPEN_STATES.reduce((sum, name) => sum + inState(name), 0);
  const choice = (name: OrderState | null, orders?: number): VNode => (
    <label class={`is-${name ?? "open"}`}>
      <input
        type="radio"
        name="state"
        checked={name === state}
        onChange={() => {
          setState(name);
          paging.go(() => []);
        }}
      />
      <span>{words(name ?? "all open")}</span>
      {name && orders != null ? <Meter part={orders} whole={open} /> : <span />}
      <b>{orders != null && counts.data && count(orders)}</b>
    </label>
  );
  return (
    <>
      <Title text="Orders" />
      <Failure of={[list, counts, alerts].find((it) => it.error) ?? list} />
      <div class="legend" role="radiogroup" aria-label="State">
        {choice(null, open)}
        {OPEN_STATES.map((name) => choice(name, inState(name)))}
        {choice("delivered")}
        {choice("cancelled")}
      </div>
      {!!alerts.data?.orders.length && (
        <section>
          <h2>Need a person</h2>
          <OrderTable name="Alerts" orders={alerts.data.orders} />
        </section>
      )}
      {!!alerts.data?.steps.length && (
        <section>
          <h2>Steps that keep failing</h2>
          <Table
            name="Failing steps"
            rows={alerts.data.steps}
            id={(it) => it.order_id + it.step}
            empty=""
            columns={[
              {
                name: "Step",
                cell: (it) => (
                  <>
                    <a href={url`#/orders/${it.order_id}`}>{it.step}</a>
                    <small>{it.last_error}</small>
                  </>
                ),
              },
              { name: "Failures", cell: (it) => count(it.failures), isEnd: true },
            ]}
          />
        </section>
      )}
      <section>
        <h2>Newest first</h2>
        <OrderTable name="Orders" orders={list.data?.orders} />
        <Pager paging={paging} next={list.data?.next} />
      </section>
    </>
  );
}

function OrderTable({ name, orders }: { name: string; orders?: Order[] }): VNode {
  const what = (order: Order): VNode => (
    <>
      <a href={url`#/orders/${order.order_id}`}>{order.restaurant_name}</a>
      <small>
        {money(order.total_minor, order.currency)} · {span(order.created_at, null)} ago
      </small>
    </>
  );
  return (
    <Table
      name={name}
      rows={orders}
      id={(order) => order.order_id}
      empty="There are none."
      columns={[
        { name: "Order", cell: what },
        { name: "State", cell: (order) => <Badge name={order.alert ?? order.state} />, isEnd: true },
      ]}
    />
  );
}
