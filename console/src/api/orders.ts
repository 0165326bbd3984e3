// What the order API answers, as far as the console reads it.

import type { Point } from "./state";

export const OPEN_STATES = ["created", "awaiting_restaurant", "preparing", "ready", "picked_up"] as const;
export type OrderState = (typeof OPEN_STATES)[number] | "delivered" | "cancelled";

export interface Order {
  order_id: string;
  state: OrderState;
  reason: string | null;
  alert: string | null;
  restaurant_name: string;
  customer_id: string;
  courier_id: string | null;
  pickup: Point;
  dropoff: Point;
  items: { name: string; quantity: number }[];
  currency: string;
  total_minor: number;
  payment: { provider: string; status: string };
  created_at: string;
  promised_at: string;
  position?: (Point & { eta: string }) | null;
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
  decisions: number;
  predicted_on_time_rate: number | null;
  on_time_rate: number | null;
  cost_per_order_minor: number | null;
  fallback_rate: number | null;
  p99_ms: number | null;
}
