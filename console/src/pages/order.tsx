// One order, followed live.

import * as L from "leaflet";
import type { VNode } from "preact";
import { url } from "../api/http";
import { OPEN_STATES, type Order, type OrderEvent } from "../api/orders";
import type { Courier, Point } from "../api/state";
import { useDesk } from "../context";
import { clock, money, span, words } from "../format";
import { pin, useFocus, useOverlay } from "../map/overlay";
import { colour } from "../map/shapes";
import { Badge, CourierLink, Facts, Failure, Timeline, Title } from "../parts/show";
import { useOrders } from "../parts/with-orders";
import { usePoll } from "../poll";

function tell({ cause, state, rationale }: OrderEvent): string {
  if (!rationale) return cause ?? words(state);
  const offered = rationale.candidates.filter((it) => it.offered).map((it) => it.courier_id);
  const trip = rationale.stops.length > 2 ? `, on a trip of ${rationale.stops.length} stops` : "";
  return `Offered to ${offered.join(", ") || "a courier"} (${rationale.mode}${trip})`;
}

function route(order: Order, courier?: Point | null): L.Layer[] {
  const { pickup, dropoff } = order;
  const ahead = [
    ...(courier ? [courier] : []),
    ...(order.state === "picked_up" && courier ? [] : [pickup]),
    dropoff,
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
    ...pin(dropoff, "Door", "available"),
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
    const isComing = order.courier_id && !order.position && OPEN_STATES.some((it) => it === order.state);
    const courier = isComing
      ? await server.get<Courier>(url`v1/couriers/${order.courier_id!}`).catch(() => null)
      : null;
    return { order, events, position: order.position ?? courier?.position };
  }, []);
  const { order, events = [], position } = polled.data ?? {};
  useFocus(order && L.latLngBounds([order.pickup, order.dropoff]).pad(0.4), 15);
  useOverlay(() => (order ? route(order, position) : []), [polled.data]);

  if (!order) return <Failure of={polled} />;
  const moments = events.map((event) => ({
    key: event.version,
    time: clock(event.at),
    text: tell(event),
    isBad: event.type === "alert" || (event.type === "status" && event.state === "cancelled"),
  }));
  return (
    <>
      <Title kind={id} text={order.restaurant_name}>
        <Badge name={order.state} />
      </Title>
      <Failure of={polled} />
      {order.alert && <p class="notice bad">Needs a person: {words(order.alert).toLowerCase()}.</p>}
      <Facts
        of={{
          "At the door in": order.position && span(null, order.position.eta),
          "Cancelled because": order.reason && words(order.reason),
          Courier: order.courier_id && <CourierLink id={order.courier_id} />,
          Customer: order.customer_id,
          Promised: clock(order.promised_at),
          Items: order.items.map((item) => (
            <div>
              {item.quantity} × {item.name}
            </div>
          )),
          Total: money(order.total_minor, order.currency),
          Payment: `${words(order.payment.status)} (${order.payment.provider})`,
        }}
      />
      <section>
        <h2>History</h2>
        <Timeline moments={moments} />
      </section>
    </>
  );
}
