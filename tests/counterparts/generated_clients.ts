// Takes a ride and an order through the types that openapi-typescript has made.

import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import createClient from "openapi-fetch";
import type { paths as OrderPaths } from "./orders.js";
import type { paths as StatePaths } from "./state.js";

async function ok<T>(call: Promise<{ data?: T; error?: unknown }>): Promise<T> {
  const { data, error } = await call;
  assert.ok(data, JSON.stringify(error));
  return data;
}

async function until<T>(read: () => Promise<T>, hasCome: (value: T) => unknown): Promise<T> {
  for (let tries = 0; tries < 6000; tries++, await setTimeout(20)) {
    const value = await read();
    if (hasCome(value)) return value;
  }
  throw new Error("it never came");
}

const at = <Id>(id: Id) => ({ params: { path: { id } } });

const server = createClient<StatePaths>({ baseUrl: process.env.STATE_URL });
const ping = { courier_id: "ts", event_ts: new Date().toISOString(), lat: 37.616, lng: -122.386 };
assert.equal((await ok(server.POST("/v1/pings", { body: [ping] }))).results[0].result, "applied");
const reserve = () => server.POST("/v1/pickup-areas/{id}/reserve-next", { ...at("lot"), body: { jobs: ["ts-ride"] } });
const { offer_id } = await ok(reserve());
assert.equal((await ok(server.POST("/v1/offers/{id}/accept", at(offer_id)))).courier_id, "ts");
assert.equal((await ok(server.POST("/v1/jobs/{id}/complete", at("ts-ride")))).state, "completed");
assert.equal((await server.GET("/v1/jobs/{id}", at("no-ride"))).error?.status, 404);

const tokens = JSON.parse(process.env.TOKENS!);
const [customer, restaurant, courier] = ["customer", "restaurant", "courier"].map((role) =>
  createClient<OrderPaths>({ baseUrl: process.env.ORDERS_URL, headers: { Authorization: `Bearer ${tokens[role]}` } }),
);
await ok(courier.POST("/v1/courier/ping", { body: { lat: 55.68, lng: 12.57, availability_status: "available" } }));
const items = [{ item_id: "soup", quantity: 2, price_minor: 4500 }];
const body = { restaurant_id: "deli", items, dropoff: { lat: 55.69, lng: 12.57 }, payment_method: "pm_card_visa" };
const order = at((await ok(customer.POST("/v1/orders", { params: { header: { "Idempotency-Key": "ts" } }, body }))).order_id);
await until(() => ok(customer.GET("/v1/orders/{id}", order)), ({ state }) => state === "awaiting_restaurant");
await ok(restaurant.POST("/v1/orders/{id}/accept", { ...order, body: { prep_minutes: 0 } }));
const { offers } = await until(() => ok(courier.GET("/v1/courier/offers")), ({ offers }) => offers[0]?.stops?.length);
await ok(courier.POST("/v1/courier/offers/{id}/accept", at(offers[0].offer_id)));
await ok(courier.POST("/v1/orders/{id}/pickup", order));
assert.equal((await ok(courier.POST("/v1/orders/{id}/deliver", order))).state, "delivered");
console.log("done");
