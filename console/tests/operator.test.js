// What an airport's operator does to areas, places and couriers.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  act,
  BY_DEE,
  eventually,
  LOT,
  openDialog,
  Rig,
  sees,
  seesFact,
  seesOnHover,
  seesQueue,
} from "./rig.js";

const cabs = (number) => Array.from({ length: number }, (_, at) => `cab${at + 1}`);
const remove = (rig, courier_id) =>
  rig.call("/v1/pickup-areas/lot/remove", { courier_id, author: "dee", reason: "left" });

test("a save says whose places it costs, and undoes no other admin's", async (t) => {
  const rig = await new Rig(t).configure("").serve();
  await rig.queueUp("lot", ["ana", "ben"]);
  const [first, second] = [await rig.open("#/edit-area/lot"), await rig.open("#/edit-area/lot")];
  await first.getByLabel("Longest queue").fill("40");
  await first.getByLabel("Cooldown").fill("1");
  await second.getByLabel("Reservation").fill("7");
  await second.getByLabel("Cooldown").fill("2");
  await first.getByRole("button", { name: "Save" }).click();
  await seesQueue(first, ["ana", "ben"]);
  await second.getByRole("button", { name: "Save" }).click();
  await sees(second, "Somebody else has meanwhile changed “Cooldown after a miss (s)” to 1.");
  await second.getByRole("button", { name: "Save anyway" }).click();
  await seesQueue(second, ["ana", "ben"]);
  const { policy } = await rig.call("/v1/pickup-areas/lot");
  assert.deepEqual([policy.max_length, policy.reservation_s, policy.cooldown_s], [40, 7, 2]);

  await first.getByRole("link", { name: "Edit" }).click();
  await first.getByLabel("Required tags").fill("taxii");
  await first.getByRole("button", { name: "Save" }).click();
  await sees(first, "2 couriers would lose a place: ana, ben.");
  assert.equal((await rig.call("/v1/pickup-areas/lot/queue")).queue_length, 2);

  const { dialog, confirm } = await openDialog(second, "Delete");
  await sees(dialog, "2 couriers will lose a place");
  await confirm();
  await sees(second, "There are none yet.");
});

test("long queues and histories are paged, and a waitlist and kept places are told apart", async (t) => {
  const rig = await new Rig(t).configure("").serve();
  await rig.queueUp("lot", cabs(29), { max_length: 27 });
  const page = await rig.open("#/areas/lot");
  await act(page, "Move cab29", { "To position on the waitlist": "1", ...BY_DEE });
  await sees(page, "was moved to position 1 on the waitlist");
  await page.getByRole("button", { name: /^Show \d+ earlier$/ }).click();
  await sees(page.locator(".timeline"), "Area created");

  await page.getByRole("button", { name: "Next" }).click();
  await seesQueue(page, ["cab26", "cab27"]);
  for (const cab of cabs(29).slice(22)) await remove(rig, cab);
  await seesQueue(page, cabs(22));

  await rig.queueUp("lot", [], { heartbeat_s: 0.5 });
  await page.getByRole("table", { name: "Kept places" }).getByRole("link", { name: "cab22" }).waitFor();
  await page
    .getByRole("table", { name: "Queue" })
    .getByRole("link", { name: "cab1", exact: true })
    .waitFor({ state: "detached" });
  await act(page, "Remove cab1", BY_DEE);
  assert.equal((await rig.call("/v1/couriers/cab1/place")).state, "not_queued");
  assert.equal((await rig.call("/v1/couriers/cab2/place")).state, "kept");
});

test("a dialog stays until its action has ended", async (t) => {
  const rig = await new Rig(t).configure("").serve();
  await rig.queueUp("lot", ["ana"]);
  const page = await rig.open("#/areas/lot");
  const held = new Promise((hold) => page.route("**/remove", hold));
  const { dialog, confirm } = await openDialog(page, "Remove ana", BY_DEE);
  await confirm();
  const route = await held;
  await dialog.getByRole("button", { name: "Close" }).click({ force: true });
  await page.keyboard.press("Escape");
  await remove(rig, "ana");
  await route.continue();
  await sees(dialog.getByRole("alert"), "ana");
});

test("a courier's page says why they are not in line, and has the actions", async (t) => {
  const rig = await new Rig(t).configure("max_speed_mps = 55").serve();
  await rig.queueUp("lot", ["ana", "ben"]);
  await rig.call("/v1/couriers/ana", { attributes: { seats: 6 } }, "PATCH");
  await rig.ping("ana", { ...LOT, heading_deg: 90, speed_mps: 10 });
  const page = await rig.open("#/couriers/ana");
  await seesFact(page, "Attributes", "seats: 6");
  await seesFact(page, "Moving", "36 km/h, heading 90°");

  await act(page, "Remove", BY_DEE);
  await seesFact(page, "Why not in line", "They were removed");
  await act(page, "Reinstate", BY_DEE);
  await seesFact(page, "Place", "1 of 2, waiting");
  await act(page, "Block", BY_DEE);
  await seesFact(page, "Why not in line", "They are blocked");
  await act(page, "Unblock");
  await act(page, "Grant a pass", BY_DEE);
  await seesFact(page, "Priority passes", "lot");
  await act(page, "Revoke the pass", BY_DEE);
  await rig.ping("ana", { lat: 1, lng: 1 });
  await seesFact(page, "Suspect fixes", "1 held back");

  await page.getByRole("link", { name: "What operators have done to them" }).click();
  await sees(page.getByRole("table", { name: "Audit" }), /had a priority pass revoked. dee: “asked for”/);
  await page.goBack();
  await act(page, "Erase");
  await assert.rejects(rig.call("/v1/couriers/ana"), /no courier/);
});

test("a rebuild is previewed, and then applied", async (t) => {
  const rig = await new Rig(t).configure("").serve("--listen 127.0.0.1:0 --record-pings pings");
  await rig.queueUp("lot", ["ana", "ben"]);
  await rig.call("/v1/pickup-areas/lot/move", { courier_id: "ben", position: 1, author: "a", reason: "b" });
  const page = await rig.open("#/areas/lot");
  await page.getByRole("link", { name: "Rebuild" }).click();
  await page.getByLabel("Leave out what operators have done").check();
  await eventually(async () => {
    await page.getByRole("button", { name: "Preview" }).click();
    await page.getByRole("row", { name: "Moves" }).first().waitFor({ timeout: 1000 });
  });
  assert.equal((await rig.call("/v1/couriers/ben/place")).position, 1);
  await act(page, "Apply", BY_DEE);
  await page.goBack();
  await seesQueue(page, ["ana", "ben"]);
});

test("the map hides nobody without a legend, and its tooltips and labels stay readable", async (t) => {
  const rig = await new Rig(t).configure("").serve();
  await rig.queueUp("lot", ["ana"]);
  await rig.queueUp("same place", [], { priority: -1 });
  const page = await rig.open();
  await page.getByRole("checkbox", { name: "Available" }).uncheck();
  await page.goto(`${page.url()}#/couriers/ana`);
  await seesOnHover(page, "ana · Available");
  await rig.call("/v1/couriers/ana", { status: "on_trip" }, "PATCH");
  await sees(page.getByRole("application"), "ana · On trip");

  const labels = page.locator(".label.of-area");
  await eventually(async () => {
    const counts = [await labels.count(), await labels.filter({ visible: true }).count()];
    assert.deepEqual(counts, [2, 1]);
  });
});
