import type { VNode } from "preact";
import { url } from "../api/http";
import { OPEN_STATES, type Alerts, type Order, type OrderCounts, type OrderState } from "../api/orders";
import { count, duration, money, span, words } from "../format";
import { useKept } from "../kept";
import { daysAgo, FilterForm, Period, type Filters } from "../parts/filters";
import { Badge, Failure, Meter, Title } from "../parts/show";
import { Pager, Table, usePaging } from "../parts/table";
import { useOrders } from "../parts/with-orders";
import { usePoll } from "../poll";

const PARTIES = { customer_id: "Customer", restaurant_id: "Restaurant", courier_id: "Courier" };

type Choice = OrderState | "all_open" | "any";

export function OrdersPage({ asked }: { asked: Filters }): VNode {
  const api = useOrders();
  const [filters, setFilters] = useKept("filters", asked);
  const hasParty = (given: Filters): boolean => Object.keys(PARTIES).some((name) => given[name]);
  const [state, setState] = useKept<Choice>("state", hasParty(asked) ? "any" : "all_open");
  const paging = usePaging();
  const filter = (changed: Filters): void => {
    // Whoever looks for somebody's order may be after one that has ended.
    if (hasParty(changed) && !hasParty(filters) && state === "all_open") setState("any");
    setFilters(changed);
    paging.go(() => []);
  };
  const counts = usePoll(() => api.get<OrderCounts>("v1/order-counts"), [], 2000);
  const alerts = usePoll(() => api.get<Alerts>("v1/alerts"), [], 5000);
  const { customer_id, restaurant_id, courier_id, late, days } = filters;
  const ofState = state === "any" ? {} : state === "all_open" ? { open: true } : { state };
  const query = { customer_id, restaurant_id, courier_id, late, ...ofState, after: paging.cursor, limit: 25 };
  const list = usePoll(
    () => api.get<{ orders: Order[]; next: string | null }>("v1/orders", { ...query, since: daysAgo(days) }),
    [state, filters, paging.cursor],
    2000,
  );

  const inState = (name: OrderState): number =>
    Object.values(counts.data?.zones ?? {}).reduce((sum, zone) => sum + (zone[name] ?? 0), 0);
  const open = OPEN_STATES.reduce((sum, name) => sum + inState(name), 0);
  const choice = (name: Choice, orders?: number): VNode => (
    <label class={`is-${name}`}>
      <input
        type="radio"
        name="state"
        checked={name === state}
        onChange={() => {
          setState(name);
          paging.go(() => []);
        }}
      />
      <span>{words(name)}</span>
      {name !== "all_open" && orders != null ? <Meter part={orders} whole={open} /> : <span />}
      <b>{orders != null && counts.data && count(orders)}</b>
    </label>
  );
  return (
    <>
      <Title text="Orders" />
      <Failure of={[list, counts, alerts].find((it) => it.error) ?? list} />
      <FilterForm filters={filters} onChange={filter} texts={PARTIES}>
        <Period label="Placed in" days={days} longest="Any time" />
        <label class="check">
          <input type="checkbox" name="late" value="true" checked={!!late} /> Only late ones
        </label>
      </FilterForm>
      <div class="legend" role="radiogroup" aria-label="State">
        {choice("all_open", open)}
        {OPEN_STATES.map((name) => choice(name, inState(name)))}
        {choice("delivered")}
        {choice("cancelled")}
        {choice("any")}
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
        {order.customer_id} · {money(order.total_minor, order.currency)} · {span(order.created_at, null)} ago
      </small>
      <Lateness order={order} />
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

export function Lateness({ order: { late_minutes } }: { order: Order }): VNode | null {
  if (!late_minutes) return null;
  return <small class="fault">Late by {duration(60 * late_minutes).replace(/ 0 s$/, "")}</small>;
}
