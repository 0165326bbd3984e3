// The console as it is deployed: on a cluster, over TLS, with Stripe as the payment provider.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { createServer } from "node:tls";
import {
  act,
  BY_DEE,
  eventually,
  freeAddress,
  openDialog,
  Rig,
  ROOT,
  sees,
  seesFact,
  seesQueue,
} from "./rig.js";
import { Shop } from "./shop.js";

const STRIPE_KEY = "sk_test_key";

/** Starts localstripe, which `.ci/install` installs, and returns its address. */
async function startStripe(rig) {
  const script = join(ROOT, "tests/counterparts/stripe_server.py");
  const child = spawn(join(ROOT, "target/tools/python/bin/python"), [script], {
    stdio: ["ignore", "pipe", "ignore"],
  });
  await once(child, "spawn");
  rig.children.push(child);
  const [port] = await once(createInterface(child.stdout), "line");
  Object.assign(rig.options.env, { STRIPE_SECRET_KEY: STRIPE_KEY, STRIPE_WEBHOOK_SECRET: "whsec_test" });
  return `http://127.0.0.1:${port}`;
}

/** The order API has no TLS of its own. */
function addTls(t, rig, from, to) {
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => readFileSync(join(rig.folder, name)));
  const port = (address) => Number(address.split(":")[1]);
  const proxy = createServer({ key, cert }, (outer) => {
    const inner = connect(port(to), "127.0.0.1");
    outer.pipe(inner).pipe(outer);
    for (const socket of [outer, inner]) socket.on("error", () => {});
  });
  t.after(() => proxy.close());
  proxy.listen(port(from), "127.0.0.1");
}

test("a follower's console acts on queues, and says which nodes are down", async (t) => {
  // A busy test machine must not change the leader.
  const rig = await new Rig(t).configure("[cluster]\nelection_s = 3").serveClusterOverTls();
  await rig.queueUp("lot", ["ana", "ben"]);
  const { leader: leaderId } = await rig.call("/v1/cluster");
  const leader = rig.nodes.find((node) => node.id === leaderId);
  const [shown, other] = rig.nodes.filter((node) => node !== leader);
  rig.server = shown;
  const page = await rig.open("#/edit-area/lot");
  await page.getByLabel("Longest queue").fill("40");
  await page.keyboard.press("Enter");
  await act(page, "Move ben", { "To position": "1", ...BY_DEE });
  await seesQueue(page, ["ben", "ana"]);

  await page.getByRole("link", { name: "Server" }).click();
  await sees(page, "3 of 3 nodes are in touch with this one. 1 more can be lost.");
  await sees(page.getByRole("group", { name: "Pings a second" }), "Only the leader counts these");
  await sees(page.getByRole("group", { name: "Refusals a second" }), /^0$/);

  const [alarm, row] = [page.getByRole("alert"), (node) => page.getByRole("row", { name: node.listen })];
  leader.child.kill("SIGKILL");
  await sees(alarm, `Node ${leader.id} is down. No more can be lost.`);
  await sees(page.getByRole("banner"), "Degraded");
  await sees(row(leader), "Down");
  const elsewhere = await alarm.getByRole("link", { name: `node ${other.id}` }).getAttribute("href");
  assert.equal(elsewhere, `https://${other.http}/#/server`);

  other.child.kill("SIGKILL");
  await sees(alarm, "The majority is gone");
  await sees(row(other), "Down");
  assert.equal(await page.getByRole("table", { name: "Nodes" }).getByText("Leader").count(), 0);
});

test("a refund goes through Stripe, and reads as money", async (t) => {
  const [plain, secure] = [await freeAddress(), await freeAddress()];
  const rig = await new Rig(t).configure(`[console]\norders_url = "https://${secure}"`).serveClusterOverTls();
  const stripe = await startStripe(rig);
  addTls(t, rig, secure, plain);
  const shop = await Shop.open(rig, plain, `[payments]\nprovider = "stripe"\nstripe_url = "${stripe}"`);
  const id = await shop.place("ana");
  await shop.accept(id);
  await shop.pickUp(id, "kim");
  const page = await shop.openConsole(`#/orders/${id}`);
  await seesFact(page, "Payment", "Captured (stripe)");

  const { dialog, confirm } = await openDialog(page, "Refund", { "Amount in DKK": "5000" });
  await confirm();
  await sees(dialog.getByRole("alert"), /at most DKK\s125.00/);
  await dialog.getByLabel("Amount in DKK").fill("50");
  await confirm();
  await seesFact(page, "Payment", /Captured, and DKK\s50.00 refunded/);
  await sees(page.locator(".timeline"), /Refund of DKK\s50.00/);
  await act(page, "Refund");
  await seesFact(page, "Payment", "Refunded in full (stripe)");
  await eventually(async () =>
    assert.doesNotMatch(await page.locator(".timeline").innerText(), /\b[57]500?0\b/),
  );

  const { data } = await rig.fetch(`${stripe}/v1/refunds`, "GET", { authorization: `Bearer ${STRIPE_KEY}` });
  assert.deepEqual(data.map((refund) => refund.amount).sort(), [5000, 7500]);
});
