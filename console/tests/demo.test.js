import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, pressOn, Rig, sees } from "./rig.js";

test("the demonstration's zones, orders and overrides are live", async (t) => {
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
    const cost = page.getByRole("row", { name }).getByRole("cell").last();
    await eventually(async () => assert.match(await cost.textContent(), /^[1-9][\d,]*$/));
  }
});
