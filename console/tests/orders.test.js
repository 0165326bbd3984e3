// What support staff do with orders, and planners with the routing.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { act, BY_DEE, eventually, freeAddress, Rig, ROOT, sees, seesFact } from "./rig.js";
import { Shop } from "./shop.js";

async function openShop(t, toml) {
  const address = await freeAddress();
  const rig = await new Rig(t).configure(`[console]\norders_url = "http://${address}"`).serve();
  return Shop.open(rig, address, toml);
}

test("an order is found by its customer or its lateness, and the list keeps its place", async (t) => {
  const promisesNow = "prep_minutes = 0\nslack_minutes = 0\n[dispatch]\npickup_s = 0\ndropoff_s = 0";
  const shop = await openShop(t, `[admission]\nmax_unpaid_per_customer = 50\n${promisesNow}`);
  const oldest = await shop.place("ana");
  for (let orders = 0; orders < 26; orders++) await shop.place("ben");
  const page = await shop.openConsole("#/orders");
  const rows = page.getByRole("table", { name: "Orders" }).getByRole("link");
  const seesRows = (number) => eventually(async () => assert.equal(await rows.count(), number));

  await page.getByLabel("Only late ones").check();
  await sees(page.getByRole("table", { name: "Orders" }), /Late by \d+ min/);
  await page.getByRole("button", { name: "Next" }).click();
  await seesRows(2);
  await page
    .getByRole("row", { name: /ana · DKK\s125.00/ })
    .getByRole("link")
    .click();
  await sees(page, oldest);
  await seesFact(page, "Courier", "None yet");
  await page.goBack();
  await seesRows(2);
  assert.ok(await page.getByLabel("Only late ones").isChecked());

  await page.getByLabel("Customer").fill("ana");
  await page.keyboard.press("Enter");
  await seesRows(1);
  await rows.click();
  await act(page, "Cancel the order");
  await seesFact(page, "Cancelled because", "Operator cancelled");
  await act(page, "Erase the details");
  await seesFact(page, "Address", "Erased");
});

test("a zone without couriers is marked, and an order is reassigned and delivered", async (t) => {
  const shop = await openShop(t, '[dispatch]\nmode = "single"');
  const id = await shop.place("ana");
  await shop.accept(id);
  const page = await shop.openConsole("#/zones");
  await sees(page.getByRole("row", { name: "Single" }), "Short of couriers");

  await shop.pickUp(id, "kim");
  await shop.call("courier kim", `/v1/orders/${id}/give-back`, {});
  await page.getByRole("searchbox").fill(id);
  await page.keyboard.press("Enter");
  await sees(page, "The courier was lost after the pickup.");
  await act(page, "Dismiss the alert “Courier lost”");
  await page.getByText("The courier was lost after the pickup.").waitFor({ state: "detached" });
  await shop.rig.ping("lee");
  await act(page, "Reassign", { "To the courier": "lee" });
  await shop.pickUp(id, "lee");
  await seesFact(page, "Courier", "lee");
  await act(page, "Mark as delivered");
  await sees(page.locator(".title"), "Delivered");
});

test("overrides and reviews are acted on, on a phone's screen too", async (t) => {
  const shop = await openShop(t, '[routing]\ncurrency = "USD"');
  const routing = (line) => shop.rig.run(`routing ${line} --api http://${shop.address}`);
  routing(`load ${join(ROOT, "examples/network")}`);
  routing(`overrides add ${join(ROOT, "examples/override.json")}`);
  routing("route in-time mug --postcode 10001 --promised-by +4");
  routing("confirm in-time");
  routing("delivered in-time +0");
  const page = await shop.openConsole("#/routing");
  await page.setViewportSize({ width: 390, height: 800 });

  await page.getByLabel("Parcels decided in").selectOption("The last 30 days");
  await sees(page.getByRole("group", { name: "Delivered on time" }), "of 1 delivered so far");
  await sees(page.getByRole("group", { name: "Cost of an order" }), /^\$\d+\.\d\d$/);
  const snow = page.getByRole("row", { name: "newark-snow" });
  await sees(snow, /Jan 2099|Dec 2098/);
  await act(page, "Add", { Id: "flood", Regions: "central", ...BY_DEE });
  await sees(page.getByRole("row", { name: "flood" }), "Forbid · regions: central");
  routing("route flooded mug --postcode 40001 --promised-by +4");
  await sees(page.getByRole("row", { name: "flooded" }), "No option was left");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
  assert.ok(await page.getByRole("main").evaluate((main) => main.scrollWidth <= main.clientWidth));

  await act(page, "End newark-snow");
  await sees(snow, "Ended");
  await sees(snow, "not spent");
  await act(page, "Mark as reviewed flooded");
  await page.getByRole("table", { name: "Reviews" }).waitFor({ state: "detached" });
});
