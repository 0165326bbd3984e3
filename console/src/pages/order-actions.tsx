// What an operator can do to one order.

import type { VNode } from "preact";
import { randomKey, url } from "../api/http";
import { isOpen, type Order } from "../api/orders";
import { money, parseMoney, words } from "../format";
import { Action, Field, FieldFault, typed } from "../parts/form";
import { useOrders } from "../parts/with-orders";

/** For each alert, what has happened and what to do about it. */
const ALERTS: Record<string, string> = {
  courier_lost: "The courier was lost after the pickup. Reassign the order, or cancel it.",
  overdue: "It is far past its promise. Ask the courier, or reassign it.",
  pin_locked: "The courier has given five wrong PINs. Dismissing this allows five more.",
  pickup_far: "The courier was far from the restaurant at the pickup.",
  delivery_far: "The courier was far from the door at the delivery.",
  payment_unknown:
    "The provider failed during a call, and nothing has come of it. Ask the provider. Dismissing this gives the call up.",
  payment_refused:
    "The provider refused a call. Put the cause right, and retry it. Dismissing this gives the call up.",
  payment_lost: "The hold ended before the money was taken. Collect it another way.",
  refund_failed: "A refund has failed. Refund again, or pay the customer another way.",
  refund_late:
    "A refund that was given up has gone out after all. Check that the customer was not paid twice.",
  disputed: "The customer disputes the payment. Answer that at the provider.",
};

interface Props {
  order: Order;
  onDone(): void;
}

function usePost({ order, onDone }: Props): (verb: string, body?: object, key?: string) => Promise<void> {
  const api = useOrders();
  return (verb, body, key) => api.post(url`v1/orders/${order.order_id}/` + verb, body, key).then(onDone);
}

export function OrderAlerts(props: Props): VNode {
  const post = usePost(props);
  const notice = (alert: string): VNode => (
    <div key={alert} class="notice bad with-button">
      <p>{ALERTS[alert] ?? words(alert)}</p>
      <Action
        action="Dismiss"
        on={`the alert “${words(alert)}”`}
        isInRow
        onSubmit={() => post(url`dismiss-alert?alert=${alert}`)}
      >
        <p class="quiet">{ALERTS[alert]}</p>
      </Action>
    </div>
  );
  return <>{props.order.alerts.map(notice)}</>;
}

export function OrderActions(props: Props): VNode {
  const [{ order, onDone }, api, post] = [props, useOrders(), usePost(props)];
  const { payment, currency, state } = order;
  const setAside = payment.refunds.filter((it) => !["failed", "superseded"].includes(it.status));
  const refundable =
    payment.status === "captured"
      ? setAside.reduce((left, it) => left - it.amount_minor, order.total_minor)
      : 0;
  // One dialog has one key, so that sending it again after a failure cannot refund twice.
  const prepareRefund =
    (key = randomKey()) =>
    async (fields: FormData): Promise<void> => {
      const amount_minor = typed(fields, "amount")
        ? parseMoney(typed(fields, "amount"), currency)
        : refundable;
      if (amount_minor == null || amount_minor <= 0 || amount_minor > refundable) {
        throw new FieldFault("amount", `give a plain amount, of at most ${money(refundable, currency)}.`);
      }
      await post("refund", { amount_minor, reason: typed(fields, "reason") || undefined }, key);
    };
  return (
    <div class="buttons">
      {["preparing", "ready", "picked_up"].includes(state) && (
        <Action
          action="Reassign"
          on="the order"
          onSubmit={(fields) => post("reassign", { courier_id: typed(fields, "courier") || undefined })}
        >
          <p class="quiet">
            It is taken from any courier who has it, and offered to another, who is sent to the restaurant.
          </p>
          <Field label="To the courier, or empty for the best one">
            <input name="courier" />
          </Field>
        </Action>
      )}
      {state === "picked_up" && (
        <Action action="Mark as delivered" on="without the courier" onSubmit={() => post("deliver")}>
          <p class="quiet">No PIN is asked for, and the courier is free for another job.</p>
        </Action>
      )}
      {refundable > 0 && (
        <Action action="Refund" on="the customer" prepare={prepareRefund}>
          <p class="quiet">{money(refundable, currency)} can be refunded. This cannot be undone.</p>
          <Field label={`Amount in ${currency}, or empty for all of it`}>
            <input name="amount" inputMode="decimal" />
          </Field>
          <Field label="Reason">
            <input name="reason" />
          </Field>
        </Action>
      )}
      {order.alerts.some((alert) => ["payment_unknown", "payment_refused"].includes(alert)) && (
        <Action action="Retry" on="the payment call" onSubmit={() => post("retry-payment")}>
          <p class="quiet">Do this only once the provider has said that the first call did nothing.</p>
        </Action>
      )}
      {isOpen(order) && (
        <Action action="Cancel the order" on={`of ${order.customer_id}`} onSubmit={() => post("cancel")}>
          <p class="quiet">The customer pays nothing, and any courier is released. This cannot be undone.</p>
        </Action>
      )}
      {!order.erased && (
        <Action
          action="Erase the details"
          on={`of ${order.customer_id}`}
          onSubmit={() => api.delete(url`v1/customers/${order.customer_id}`).then(onDone)}
        >
          <p class="quiet">
            The addresses and notes go from all of this customer's orders, and from an open one when it ends.
            This cannot be undone.
          </p>
        </Action>
      )}
    </div>
  );
}
