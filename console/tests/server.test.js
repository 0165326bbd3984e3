import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import {
  eventually,
  freeAddress,
  pressOn,
  Rig,
  sees,
  seesFact,
  seesOnHover,
  seesQueue,
  signIn,
} from "./rig.js";

test("it asks for each tier's token, and offers changes only to an admin", async (t) => {
  const orders = await freeAddress();
  const rig = new Rig(t).configure(`[console]\norders_url = "http://${orders}/"`);
  const [admin, read, ingest] = ["admin", "read", "ingest"].map((role) =>
    rig.run(`token ${role} --role ${role} --config hexrank.toml`),
  );
  rig.token = admin;
  await (await rig.serve()).queueUp("lot", ["ana"]);
  const page = await rig.open("#/areas/lot");

  await signIn(page, "hxr_wrong");
  await sees(page.getByRole("alert"), "token");
  await signIn(page, ingest);
  await sees(page.getByRole("alert"), "the role read");
  await signIn(page, read);
  await seesQueue(page, ["ana"]);
  await sees(page, "Read only");
  await page.getByText("Policy", { exact: true }).click();
  await seesFact(page, "Longest silence (s)", "3600");
  assert.equal(await page.getByRole("main").getByRole("button").count(), 0);
  await pressOn(page, "button", "Sign out");
  await signIn(page, admin);
  await page.getByRole("button", { name: "Remove ana" }).waitFor();
  await page.reload();
  await seesQueue(page, ["ana"]);

  await pressOn(page, "link", "Orders");
  await sees(page, `Nothing answers at http://${orders}`);
  const api = await rig.start(
    `orders serve --listen ${orders} --server ${rig.server.listen} --token ${admin}`,
  );
  await signIn(page, rig.run("orders token --role customer --subject ana"));
  await sees(page.getByRole("main").getByRole("alert"), "the role customer may not");
  await signIn(page, rig.run("orders token --role operator --subject dee"));
  await sees(page, "There are none.");
  api.child.kill("SIGKILL");
  await sees(page, "Lost the order API");
  await sees(page.getByRole("banner"), "Not live");
});

test("it switches between the fleets that the token may use, and acts only in the one shown", async (t) => {
  const rig = new Rig(t).configure("");
  rig.token = rig.run("token root --role admin --config hexrank.toml");
  const cities = rig.run("token cities --role admin --fleet north --fleet south --config hexrank.toml");
  await rig.serve();
  for (const fleet of ["default", "north", "south"]) {
    await rig.call(`/v1/fleets/${fleet}`, {}, "PUT");
    rig.fleet = fleet;
    await rig.queueUp("lot", ["ana", `of-${fleet}`]);
  }
  const page = await rig.open("#/areas");
  const fleets = page.getByRole("combobox", { name: "Fleet" });
  await signIn(page, cities);
  await fleets.waitFor();
  assert.deepEqual(await fleets.locator("option").allTextContents(), ["Choose a fleet", "north", "south"]);

  for (const fleet of ["south", "north"]) {
    await fleets.selectOption(fleet);
    await page.waitForURL(`**?fleet=${fleet}#/areas`);
    await page.getByRole("link", { name: "lot" }).click();
    await seesQueue(page, ["ana", `of-${fleet}`]);
  }
  rig.fleet = "north";
  await rig.call("/v1/pickup-areas/lot/remove", { courier_id: "ana", author: "dee", reason: "left" });
  await seesQueue(page, ["of-north"]);
  await sees(page, "dee, with the token root");

  await rig.call("/v1/fleets/north?confirm=north", undefined, "DELETE");
  await sees(page, "There is no fleet “north” that you may use.");
  await fleets.selectOption("south");
  await page.getByRole("link", { name: "lot" }).click();
  await seesQueue(page, ["ana", "of-south"]);
});

test("it says when the server is gone or stands still, and goes on when it is back", async (t) => {
  const rig = await new Rig(t).configure("").serve();
  await rig.queueUp("lot", ["ana"]);
  const page = await rig.open("#/areas/lot");
  await seesQueue(page, ["ana"]);
  const lost = page.getByRole("alert").getByText("Lost the server");

  rig.server.child.kill("SIGSTOP");
  await lost.waitFor();
  rig.server.child.kill("SIGCONT");
  await lost.waitFor({ state: "hidden" });
  rig.server.child.kill("SIGKILL");
  await lost.waitFor();
  await seesQueue(page, ["ana"]);
  await (await rig.serve()).queueUp("lot", ["ben"]);
  await lost.waitFor({ state: "hidden" });
  await seesQueue(page, ["ana", "ben"]);
});

test("it shows a cluster, counters, leases, rates and latency", async (t) => {
  const address = await freeAddress();
  const rig = await new Rig(t).configure("").serve(`--node-id 1 --peers 1=${address} --listen ${address}`);
  await eventually(() => rig.call("/v1/counters/vans", { limit: 1200 }, "PUT"));
  await rig.call("/v1/holds/h", { amounts: { vans: 7 } }, "PUT");
  const page = await rig.open("#/server");
  await sees(page.getByRole("row", { name: address }), "Leader");
  await page.getByRole("row", { name: "vans 7 7 1,200" }).waitFor();
  await eventually(async () => {
    await rig.call("/v1/leases/north/acquire", { holder: "dee", ttl_s: 600 });
    assert.match(await page.getByRole("group", { name: "Commands a second" }).textContent(), /[1-9]/);
    assert.match(await page.getByRole("group", { name: "Log sync, p99" }).textContent(), /\d ms/);
  });
  await sees(page.getByRole("table", { name: "Leases" }), "dee");
});

test("100,000 couriers are cells, and become dots that open a courier when zoomed in", async (t) => {
  const rig = await new Rig(t).configure("").serve();
  await rig.scatter(100_000);
  const page = await rig.open();
  let largest = 0;
  page.on("response", (response) => (largest = Math.max(largest, response.headers()["content-length"])));
  await sees(page, "100,000 in view");
  const scale = page.getByText("in a cell");
  await scale.waitFor();
  await seesOnHover(page, /^[\d,]+ in 8[0-9a-f]{14}$/);

  await page.getByRole("application").focus();
  await eventually(async () => {
    await page.keyboard.press("Equal");
    await scale.waitFor({ state: "hidden", timeout: 1500 });
  });
  await eventually(async () => {
    await page.keyboard.press("Enter");
    assert.match(page.url(), /#\/couriers\/c\d+$/);
  });
  assert.ok(largest > 0 && largest < 500_000, `an answer had ${largest} bytes`);
});

test("tiles come from the configured address, with their credit as text", async (t) => {
  const tiles = createServer((_, response) => response.end()).listen(0, "127.0.0.1");
  await once(tiles, "listening");
  t.after(() => tiles.close());
  const url = `http://127.0.0.1:${tiles.address().port}/{z}/{x}/{y}.png`;
  const rig = await new Rig(t)
    .configure(`[console]\ntiles_url = "${url}"\ntiles_credit = "© <b>Maps</b>"`)
    .serve();
  const asked = once(tiles, "request");
  await sees(await rig.open(), "© <b>Maps</b>");
  assert.match((await asked)[0].url, /^\/\d+\/\d+\/\d+\.png$/);
});
