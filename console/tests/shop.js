// An order API with one restaurant, and its customers.

import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { eventually, LOT, signIn } from "./rig.js";

const DELI = {
  name: "Deli",
  ...LOT,
  delivery_radius_m: 3000,
  currency: "DKK",
  menu: [{ item_id: "bagel", name: "Bagel", price_minor: 12_500 }],
};

export class Shop {
  tokens = new Map();

  /** It serves at `address`, with the settings `toml`. */
  static async open(rig, address, toml = "") {
    writeFileSync(join(rig.folder, "orders.toml"), toml);
    const servers = (rig.nodes ?? [rig.server]).map((node) => node.listen).join();
    await rig.start(`orders serve --config orders.toml --listen ${address} --server ${servers}`);
    const shop = Object.assign(new Shop(), { rig, address });
    await shop.call("operator dee", "/v1/restaurants/deli", DELI, "PUT");
    return shop;
  }

  /** `who` is a role and a subject. */
  token(who) {
    const [role, subject] = who.split(" ");
    if (!this.tokens.has(who))
      this.tokens.set(who, this.rig.run(`orders token --role ${role} --subject ${subject}`));
    return this.tokens.get(who);
  }

  call(who, path, body, method = body ? "POST" : "GET") {
    const headers = { authorization: `Bearer ${this.token(who)}`, "idempotency-key": randomUUID() };
    return this.rig.fetch(`http://${this.address}${path}`, method, headers, body);
  }

  /** Returns the id of a new order of DKK 125. */
  async place(customer, payment_method = "pm_card_visa") {
    const items = [{ item_id: "bagel", quantity: 1, price_minor: 12_500 }];
    const order = { restaurant_id: "deli", items, dropoff: LOT, payment_method };
    return (await this.call(`customer ${customer}`, "/v1/orders", order)).order_id;
  }

  accept(id) {
    return eventually(() => this.call("restaurant deli", `/v1/orders/${id}/accept`, { prep_minutes: 0 }));
  }

  /** The courier takes the offer that comes, and the food. */
  async pickUp(id, courier) {
    const who = `courier ${courier}`;
    await eventually(async () => {
      await this.call(who, "/v1/courier/ping", LOT);
      const { offers } = await this.call(who, "/v1/courier/offers");
      await this.call(who, `/v1/courier/offers/${offers[0].offer_id}/accept`, {});
    });
    await eventually(() => this.call(who, `/v1/orders/${id}/pickup`, {}));
  }

  async openConsole(hash) {
    const page = await this.rig.open(hash);
    await signIn(page, this.token("operator dee"));
    return page;
  }
}
