import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, LOT, pressOn, Rig, sees, seesOnHover, seesQueue, tabTo } from "./rig.js";

test("an operator moves, removes and pauses by keyboard alone, and the courier's page says why", async (t) => {
  const rig = await new Rig(t).configure("").serve();
  await rig.queueUp("lot", ["ana", "ben", "cy"], { name: "North lot", reservation_s: 600 });
  const page = await rig.open();
  const type = async (...texts) => {
    await page.getByRole("dialog").waitFor();
    for (const [at, text] of texts.entries()) {
      await page.keyboard.type(text);
      await page.keyboard.press(at + 1 < texts.length ? "Tab" : "Enter");
    }
    await page.getByRole("dialog").waitFor({ state: "detached" });
  };
  await pressOn(page, "link", "North lot");
  await seesQueue(page, ["ana", "ben", "cy"]);

  await pressOn(page, "button", "Move cy");
  await type("1", "was first", "dee");
  await seesQueue(page, ["cy", "ana", "ben"]);
  await pressOn(page, "button", "Remove ben");
  await type("left the cab");
  await seesQueue(page, ["cy", "ana"]);

  await rig.call("/v1/pickup-areas/lot/reserve-next", { jobs: ["ride-7"] });
  await sees(page.getByRole("row", { name: "cy" }), /ride-7, \d+ min \d+ s left/);
  await pressOn(page, "button", "Pause");
  await sees(page.getByRole("dialog"), "One who drives out still loses theirs");
  await page.keyboard.press("Tab");
  await type("storm");
  await page.getByRole("button", { name: "Resume" }).waitFor();
  assert.equal((await rig.call("/v1/pickup-areas/lot")).policy.status, "paused");

  await tabTo(page, page.getByRole("searchbox"));
  await page.keyboard.type("ben\n");
  await sees(
    page.locator(".answer"),
    "Left the queue at position 3: an operator removed them. dee: “left the cab”",
  );
  await page.getByRole("searchbox").fill("nobody");
  await page.keyboard.press("Enter");
  await sees(page.getByRole("status"), "nobody");
});

test("a courier who fell silent is told so, and that the place is kept", async (t) => {
  const rig = await new Rig(t).configure("").serve();
  await rig.queueUp("lot", ["ana"], { heartbeat_s: 0.5 });
  const page = await rig.open("#/couriers/ana");
  await sees(page.locator(".answer"), "no ping came for longer than the heartbeat allows");
  await sees(page, "Kept for them until");
  const geometry = { type: "Point", coordinates: [0, 0] };
  await rig.call("/v1/pickup-areas", {
    type: "Feature",
    id: "far",
    geometry,
    properties: { radius_m: 50, dwell_s: 0 },
  });
  await rig.ping("ana", { lat: 0.0001, lng: 0 });
  await sees(page.locator(".answer"), "they had driven off, or joined a queue afresh");
});

test("what is gone, or cannot be read, is not shown as live", async (t) => {
  const rig = await new Rig(t).configure("").serve();
  await rig.queueUp("lot", ["ana"]);
  const page = await rig.open("#/areas/lot");
  await seesQueue(page, ["ana"]);
  await rig.call("/v1/pickup-areas/lot", {}, "DELETE");
  await sees(page, 'there is no area "lot"');
  await page.getByRole("button", { name: "Pause" }).waitFor({ state: "detached" });
  await page.route("**/v1/counts", (route) => route.fulfill({ status: 503 }));
  await page.locator("[data-failing]").waitFor();
  await page.unroute("**/v1/counts");
  await page.locator("[data-failing]").waitFor({ state: "detached" });
});

test("an edit changes what was typed and nothing else, and a refused one loses nothing", async (t) => {
  const rig = await new Rig(t).configure("[areas]\ncooldown_s = 77").serve();
  const serves = { type: "Point", coordinates: [LOT.lng, LOT.lat], radius_m: 900 };
  await rig.queueUp("lot", ["ana"], {
    name: " North\nlot",
    city_id: "sf",
    serves,
    on_miss: "tail",
    queue_only: true,
  });
  await rig.call("/v1/pickup-areas/lot/pause", { author: "dee", reason: "storm" });
  const before = await rig.call("/console/area?area_id=lot");
  const page = await rig.open("#/edit-area/lot");
  assert.equal(await page.getByLabel("Cooldown").getAttribute("placeholder"), "77");

  await page.getByLabel("Longest queue").fill("40");
  await page.getByLabel("Dwell").fill("");
  await page.getByLabel("Margin").fill("wide");
  await page.keyboard.press("Enter");
  await sees(page.getByRole("main").getByRole("alert"), /^Margin outside \(m\): .*wide/);
  assert.equal(await page.getByLabel("Margin").getAttribute("aria-invalid"), "true");
  // A stray click on the map is no corner.
  await page.getByRole("application").click({ position: { x: 200, y: 200 } });
  await page.getByLabel("Margin").fill("12.5");
  await page.keyboard.press("Enter");
  await seesQueue(page, ["ana"]);
  const policy = { ...before.policy, max_length: 40, dwell_s: null, exit_margin_m: 12.5 };
  assert.deepEqual(await rig.call("/console/area?area_id=lot"), { ...before, policy });
  assert.equal((await rig.call("/v1/pickup-areas/lot")).policy.status, "paused");
});

test("an area is drawn by mouse and keyboard, and takes no other's id", async (t) => {
  const rig = await new Rig(t).configure("").serve();
  await rig.queueUp("lot", []);
  const page = await rig.open("#/areas/lot");
  await sees(page, "lot · 0 in line");
  await pressOn(page, "link", "Areas");
  await pressOn(page, "link", "Draw");
  const refused = async (id, cause) => {
    await page.getByLabel("Id", { exact: true }).fill(id);
    await page.keyboard.press("Enter");
    await sees(page.getByRole("main").getByRole("alert"), cause);
  };
  await refused("rank", "three corners");
  await page.getByRole("application").click({ position: { x: 200, y: 200 } });
  await page.getByRole("application").click({ position: { x: 700, y: 200 } });
  await page.getByRole("application").click({ position: { x: 450, y: 200 } });
  await refused("rank", "on one line");
  await pressOn(page, "button", "Undo a corner");
  await pressOn(page, "button", "Go to the map");
  await page.keyboard.press("Enter");
  await sees(page, "Corners: 3");
  await refused(".", "dots alone");
  await refused("lot", "already");
  await page.getByLabel("Id", { exact: true }).fill("rank");
  await page.keyboard.press("Enter");
  await sees(page, "rank · 0 in line");
  const [ring] = (await rig.call("/v1/pickup-areas/rank")).outline.coordinates;
  assert.equal(ring.length, 4);
  assert.ok(Math.abs(ring[2][0] - LOT.lng) < 1e-4 && Math.abs(ring[2][1] - LOT.lat) < 1e-4, `${ring}`);
});

test("an upload is read as any file is, whole or not at all", async (t) => {
  const rig = await new Rig(t).configure("").serve();
  const page = await rig.open("#/areas");
  const feature = (zone, radius_m) => ({
    type: "Feature",
    properties: { zone, radius_m, name: "Gare de l’Est" },
    geometry: { type: "Point", coordinates: [2.36, 48.88] },
  });
  const upload = async (features) => {
    const buffer = Buffer.from(
      `\ufeff${JSON.stringify({ type: "FeatureCollection", features })}\r\n`,
      "utf16le",
    );
    await page.getByLabel("GeoJSON file").setInputFiles({ name: "a.json", mimeType: "text/plain", buffer });
    await page.getByRole("dialog").getByRole("button", { name: "Upload" }).click();
  };
  await page.getByRole("button", { name: "Upload" }).click();
  await page.getByLabel("Property with the ids").fill("zone");
  await upload([feature("a", 50), feature("b")]);
  await sees(page.getByRole("dialog"), 'feature 2 ("b"): a Point needs the property radius_m');
  await upload([feature("a", 50), feature("b", 60)]);
  await sees(page, "2 created, 0 replaced");
  await eventually(async () =>
    assert.equal(await page.getByRole("link", { name: "Gare de l’Est" }).count(), 2),
  );
});

test("users' text stays text", async (t) => {
  const [area, courier, name] = ["<b id=x>a/b?c#d%+&", '"><img id=x src=x>', "<i id=x>North</i>"];
  const rig = await new Rig(t).configure("").serve();
  await rig.queueUp(area, [courier], { name });
  const move = { courier_id: courier, position: 1, author: name, reason: area };
  await rig.call(`/v1/pickup-areas/${encodeURIComponent(area)}/move`, move);
  await rig.call(`/v1/couriers/${encodeURIComponent(courier)}/max-jobs`, { max_jobs: 2 });
  const page = await rig.open();
  const staysText = async (within, text) => {
    await sees(within, text);
    assert.equal(await page.locator("#x").count(), 0);
  };
  await staysText(page.getByRole("application"), `${name} · 1 in line`);
  await page.getByRole("link", { name }).click();
  await staysText(page, `Pickup area ${area}`);
  await page.getByRole("table").getByRole("link", { name: courier }).click();
  await staysText(page.getByRole("application"), courier);
  await staysText(page, "Jobs, of 2 at most");
  await seesOnHover(page, `${courier} · Available`);
  await staysText(page.getByRole("application"), `${courier} · Available`);
});
