import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, pressOn, Rig, sees, seesFact } from "./rig.js";

test("the demonstration's pages are all live", async (t) => {
  const rig = new Rig(t);
  rig.server = await rig.start("demo", "stdout");
  const page = await rig.open("#/zones");
  await sees(page.getByRole("row", { name: "centre" }), "Batch");
  await sees(page.getByRole("application"), "centre · batch");

  await pressOn(page, "link", "Orders");
  await page.getByRole("radio", { name: /Picked up [1-9]/ }).check();
  await eventually(async () => {
    await page.goto(`http://${rig.server.http}/#/orders`);
    await page.getByRole("radio", { name: "Picked up" }).check();
    await page.getByRole("row", { name: "Picked up" }).first().getByRole("link").click();
    await page.getByText("At the door in").waitFor({ timeout: 3000 });
  });
  await sees(page.getByRole("application"), /^rider_\d+$/);
  await sees(page, /Offered to rider_\d+/);
  await sees(page.locator(".title"), "Delivered");

  await pressOn(page, "link", "Routing");
  for (const name of ["reno-ground-strike", "newark-snow"]) {
    const cost = page.getByRole("row", { name }).getByRole("cell").nth(6);
    await eventually(async () => assert.match(await cost.textContent(), /^\$(?!0\.00)[\d,.]+/));
  }

  await pressOn(page, "link", "Fences");
  await sees(page.getByRole("application"), "approach");
  await pressOn(page, "link", "approach");
  await page.getByRole("table", { name: "Inside" }).getByRole("link").first().click();
  await seesFact(page, "Attributes", /^seats: \d$/);
  await page.goto(`http://${rig.server.http}/#/couriers/cab_40`);
  await seesFact(page, "Suspect fixes", "held back");
  await pressOn(page, "link", "Audit");
  await sees(page.getByRole("table", { name: "Audit" }), "demo: “a short trip”");
  await page.goto(`http://${rig.server.http}/#/rebuild/airport`);
  await pressOn(page, "button", "Preview");
  await sees(page, /The queue would have [1-9]\d* couriers/);
});
