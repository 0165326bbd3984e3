// One order, followed live.

import * as L from "leaflet";
import type { VNode } from "preact";
import { url } from "../api/http";
import { isOpen, type Order, type OrderEvent } from "../api/orders";
import type { Courier, Point } from "../api/state";
import { useDesk } from "../context";
import { clock, money, span, words } from "../format";
import { pin, useFocus, useOverlay } from "../map/overlay";
import { colour } from "../map/shapes";
import { Badge, CourierLink, Facts, Failure, Timeline, Title } from "../parts/show";
import { useOrders } from "../parts/with-orders";
import { usePoll } from "../poll";
import { OrderActions, OrderAlerts } from "./order-actions";
import { Lateness } from "./orders";

/** An order's history is stored with its amounts in minor units. */
function withMoney(cause: string, currency: string): string {
  const amount = /^Refund of/.test(cause) ? /(?<=^Refund of )\d+/g : /^Refunds:/.test(cause) && /\d+/g;
  return amount ? cause.replace(amount, (minor) => money(Number(minor), currency)) : cause;
}

function tellPayment({ payment, total_minor, currency }: Order): string {
  const { status, refunded_minor, provider } = payment;
  const part = refunded_minor ? `, and ${money(refunded_minor, currency)} refunded` : "";
  return `${refunded_minor && refunded_minor >= total_minor ? "Refunded in full" : words(status) + part} (${provider})`;
}

function tellRefunds({ payment, currency }: Order): VNode[] | null {
  const refunds = payment.refunds.map(({ amount_minor, status, origin, reason, failure_reason }) => (
    <div>
      {money(amount_minor, currency)}: {status}
      <small>{[words(origin), reason, failure_reason].filter(Boolean).join(" · ")}</small>
    </div>
  ));
  return refunds.length ? refunds : null;
}

function tell({ cause, state, rationale }: OrderEvent, currency: string): string {
  if (!rationale) return cause ? withMoney(cause, currency) : words(state);
  const offered = rationale.candidates.filter((it) => it.offered).map((it) => it.courier_id);
  const trip = rationale.stops.length > 2 ? `, on a trip of ${rationale.stops.length} stops` : "";
  return `Offered to ${offered.join(", ") || "a courier"} (${rationale.mode}${trip})`;
}

function route(order: Order, courier?: Point | null): L.Layer[] {
  const { pickup, dropoff } = order;
  const ahead = [
    ...(courier ? [courier] : []),
    ...(order.state === "picked_up" && courier ? [] : [pickup]),
    ...(dropoff ? [dropoff] : []),
  ];
  return [
    L.polyline(ahead, {
      color: colour("text"),
      weight: 2,
      opacity: 0.7,
      dashArray: "2 7",
      interactive: false,
    }),
    ...pin(pickup, order.restaurant_name, "offered"),
    ...(dropoff ? pin(dropoff, "Door", "available") : []),
    ...(courier ? pin(courier, order.courier_id!, "text", "bottom") : []),
  ];
}

export function OrderPage({ id }: { id: string }): VNode {
  const [api, { server }] = [useOrders(), useDesk()];
  const path = url`v1/orders/${id}`;
  const polled = usePoll(async () => {
    const [order, { events }] = await Promise.all([
      api.get<Order>(path),
      api.get<{ events: OrderEvent[] }>(`${path}/events`),
    ]);
    // The order API shows a courier only from the pickup on.
    const isComing = order.courier_id && !order.position && isOpen(order);
    const courier = isComing
      ? await server.get<Courier>(url`v1/couriers/${order.courier_id!}`).catch(() => null)
      : null;
    return { order, events, position: order.position ?? courier?.position };
  }, []);
  const { order, events = [], position } = polled.data ?? {};
  useFocus(order && L.latLngBounds([order.pickup, order.dropoff ?? order.pickup]).pad(0.4), 15);
  useOverlay(() => (order ? route(order, position) : []), [polled.data]);

  if (!order) return <Failure of={polled} />;
  const { dispute } = order.payment;
  const moments = events.map((event) => ({
    key: event.version,
    time: clock(event.at),
    text: tell(event, order.currency),
    isBad: event.type === "alert" || (event.type === "status" && event.state === "cancelled"),
  }));
  return (
    <>
      <Title kind={id} text={order.restaurant_name}>
        <Badge name={order.state} />
      </Title>
      <Failure of={polled} />
      <OrderAlerts order={order} onDone={polled.refresh} />
      <OrderActions order={order} onDone={polled.refresh} />
      <Facts
        of={{
          "At the door in": order.position && span(null, order.position.eta),
          "Cancelled because": order.reason && words(order.reason),
          Courier: order.courier_id ? (
            <CourierLink id={order.courier_id} />
          ) : isOpen(order) ? (
            "None yet"
          ) : (
            "None"
          ),
          Customer: <a href={url`#/orders?customer_id=${order.customer_id}`}>{order.customer_id}</a>,
          Restaurant: <a href={url`#/orders?restaurant_id=${order.restaurant_id}`}>{order.restaurant_id}</a>,
          Address: order.erased ? "Erased" : order.dropoff?.address,
          "At the door": order.dropoff?.instructions,
          Placed: clock(order.created_at),
          Promised: [clock(order.promised_at), <Lateness order={order} />],
          Items: order.items.map(({ quantity, name, options = [], note }) => (
            <div>
              {quantity} × {name}
              <small>{[...options.map((option) => option.name), note].filter(Boolean).join(" · ")}</small>
            </div>
          )),
          Note: order.note,
          Total: money(order.total_minor, order.currency),
          "Of it the tip": !!order.tip_minor && money(order.tip_minor, order.currency),
          Payment: [tellPayment(order), order.payment.error && <small>{order.payment.error}</small>],
          Refunds: tellRefunds(order),
          Dispute: dispute && [
            `${money(dispute.amount_minor, order.currency)}: ${dispute.status}`,
            <small>{dispute.reason}</small>,
          ],
        }}
      />
      <section>
        <h2>History</h2>
        <Timeline moments={moments} />
      </section>
    </>
  );
}
