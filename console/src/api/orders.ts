// What the order API answers, as far as the console reads it.

import type { Point } from "./state";

export const OPEN_STATES = ["created", "awaiting_restaurant", "preparing", "ready", "picked_up"] as const;
export type OrderState = (typeof OPEN_STATES)[number] | "delivered" | "cancelled";

export interface Order {
  order_id: string;
  state: OrderState;
  reason: string | null;
  alert: string | null;
  alerts: string[];
  late_minutes?: number | null;
  erased: boolean;
  restaurant_id: string;
  restaurant_name: string;
  customer_id: string;
  courier_id: string | null;
  pickup: Point;
  /** It is gone once the personal details have been erased. */
  dropoff?: (Point & { address?: string; instructions?: string }) | null;
  note?: string | null;
  items: { name: string; quantity: number; note?: string; options?: { name: string }[] }[];
  tip_minor?: number;
  currency: string;
  total_minor: number;
  payment: Payment;
  created_at: string;
  promised_at: string;
  position?: (Point & { eta: string }) | null;
}

export interface Payment {
  provider: string;
  status: string;
  error?: string | null;
  refunded_minor: number;
  refunds: {
    amount_minor: number;
    status: string;
    origin: string;
    reason?: string;
    failure_reason?: string;
  }[];
  dispute?: { amount_minor: number; status: string; reason?: string } | null;
}

export function isOpen(order: Order): boolean {
  return OPEN_STATES.some((state) => state === order.state);
}

export interface OrderEvent {
  type: "status" | "alert" | "detail";
  version: number;
  at: string;
  state: OrderState;
  cause?: string;
  rationale?: { mode: string; candidates: { courier_id: string; offered: boolean }[]; stops: unknown[] };
}

export interface Alerts {
  orders: Order[];
  steps: { order_id: string; step: string; failures: number; last_error: string }[];
}

export interface OrderCounts {
  zones: Record<string, Partial<Record<OrderState, number>>>;
}

export interface Zone {
  zone: string;
  cells: string[];
  mode: "single" | "batch";
  pending_orders: number;
  idle_couriers: number;
  orders_per_km2: number;
  updated_at: string;
}

export interface Override {
  override_id: string;
  author: string;
  reason: string;
  scope: Record<string, string[]>;
  effect: "forbid" | "allow" | { adjust_minor: number };
  shadow: boolean;
  live: boolean;
  age_s: number;
  ends_at: string;
  decisions_changed: number;
  cost_minor: number;
}

export interface RoutingReport {
  currency: string | null;
  decisions: number;
  delivered: number;
  predicted_on_time_rate: number | null;
  on_time_rate: number | null;
  cost_per_order_minor: number | null;
  fallback_rate: number | null;
  p99_ms: number | null;
}

export interface Shipment {
  order_id: string;
  shop?: string | null;
  status: string;
  fallback?: string | null;
  promised_by: string;
  decided_at: string;
  choice?: { parcels: { carrier_id: string; warehouse_id: string }[] } | null;
}
