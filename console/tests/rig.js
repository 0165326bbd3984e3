// The real program on free ports, and Chromium looking at it.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium, request } from "playwright-core";

export const ROOT = resolve(import.meta.dirname, "../..");
const TARGET = process.env.CARGO_TARGET_DIR ?? join(ROOT, "target");
const PROGRAM = process.env.HEXRANK_TEST_PROGRAM ?? join(TARGET, "debug/hexrank");
const ON_PATH = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
const CHROMIUM = process.env.HEXRANK_TEST_CHROMIUM ?? ON_PATH.find(existsSync);
/** It only keeps a failure from hanging. */
const TIMEOUT_MS = Number(process.env.HEXRANK_TEST_TIMEOUT_MS ?? 90_000);

export const LOT = { lat: 37.616, lng: -122.386 };

/** The port is below those that the system hands out, so it stays free, and above those that browsers ban. */
export function freeAddress() {
  return eventually(async () => {
    const port = randomInt(11_000, 20_000);
    const listener = createServer().listen(port, "127.0.0.1");
    await once(listener, "listening");
    await once(listener.close(), "close");
    return `127.0.0.1:${port}`;
  });
}

export async function eventually(check) {
  for (const deadline = Date.now() + TIMEOUT_MS; ; await sleep(100)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** A folder, and all that is run in it. */
export class Rig {
  folder = mkdtempSync(join(tmpdir(), "hexrank-console-"));
  options = { cwd: this.folder, env: { TMPDIR: this.folder, HEXRANK_JWT_SECRET: "s".repeat(32) } };
  children = [];
  scheme = "http";
  faults = [];

  constructor(test) {
    test?.after(() => this.close());
  }

  run(line) {
    return execFileSync(PROGRAM, line.split(" "), { ...this.options, stdio: "pipe" })
      .toString()
      .trim();
  }

  /** Returns the first line of JSON that says where it listens. */
  async start(line, stream = "stderr") {
    const child = spawn(PROGRAM, [...line.split(" "), "--json"], this.options);
    this.children.push(child);
    return new Promise((started, failed) => {
      let said = "";
      for (const name of ["stdout", "stderr"]) {
        createInterface(child[name]).on("line", (text) => {
          said = text;
          if (name === stream && text.includes('"listen"')) started({ child, ...JSON.parse(text) });
        });
      }
      child.on("close", () => failed(new Error(`hexrank ${line}: ${said}`)));
    });
  }

  configure(toml) {
    writeFileSync(join(this.folder, "hexrank.toml"), `[pings]\nposition_ttl_s = 3600\n${toml}`);
    return this;
  }

  /** A second time, it is on the same HTTP port. */
  async serve(flags = "--listen 127.0.0.1:0") {
    const http = this.server?.http ?? (await freeAddress());
    this.server = await this.start(`serve --config hexrank.toml --http ${http} ${flags}`);
    return this;
  }

  /** Starts three nodes with a certificate that signs itself, and calls the first. */
  async serveClusterOverTls() {
    const certificate =
      "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem " +
      "-out cert.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    execFileSync("openssl", certificate.split(" "), { cwd: this.folder, stdio: "pipe" });
    this.options.env.HEXRANK_CLUSTER_SECRET = "c".repeat(32);
    this.options.env.HEXRANK_TLS_CA = "cert.pem";
    this.scheme = "https";
    const addresses = [await freeAddress(), await freeAddress(), await freeAddress()];
    const peers = addresses.map((address, at) => `${at + 1}=${address}`).join();
    const tls = "--tls-certificate cert.pem --tls-key key.pem --tls-authority cert.pem";
    this.nodes = [];
    for (const [at, address] of addresses.entries()) {
      const own = `--node-id ${at + 1} --data-dir node-${at + 1} --listen ${address} --http ${await freeAddress()}`;
      const node = await this.start(`serve --config hexrank.toml --peers ${peers} ${tls} ${own}`);
      this.nodes.push({ ...node, id: at + 1 });
    }
    this.server = this.nodes[0];
    await eventually(async () => assert.ok((await this.call("/v1/cluster")).leader));
    return this;
  }

  async fetch(url, method, headers, body) {
    this.client ??= await request.newContext({ ignoreHTTPSErrors: true });
    const response = await this.client.fetch(url, { method, headers, data: JSON.stringify(body) });
    const answer = JSON.parse((await response.text()) || "{}");
    assert.ok(response.ok(), answer.detail);
    return answer;
  }

  call(path, body, method = body ? "POST" : "GET") {
    const headers = this.token ? { authorization: `Bearer ${this.token}` } : {};
    if (this.fleet) headers["hexrank-fleet"] = this.fleet;
    return this.fetch(`${this.scheme}://${this.server.http}${path}`, method, headers, body);
  }

  ping(courier_id, fields = LOT) {
    return this.call("/v1/pings", [{ courier_id, event_ts: Date.now(), ...fields }]);
  }

  /** A circle that is joined at once, in this order, and never left by silence. */
  async queueUp(id, couriers, properties = {}) {
    const geometry = { type: "Point", coordinates: [LOT.lng, LOT.lat] };
    properties = { radius_m: 100, dwell_s: 0, heartbeat_s: 3600, ...properties };
    await this.call("/v1/pickup-areas", { type: "Feature", id, geometry, properties });
    for (const courier of couriers) await this.ping(courier);
  }

  /** So many couriers on a square of about 30 km, thicker toward its middle. */
  async scatter(couriers) {
    const offset = (number, step) => 0.15 * (((number * step) % 1) + ((number * step * Math.SQRT2) % 1) - 1);
    const ping = (_, number) => ({
      courier_id: `c${number}`,
      event_ts: Date.now(),
      lat: 48.85 + offset(number, Math.PI),
      lng: 2.35 + 1.5 * offset(number, Math.E),
    });
    const pings = Array.from({ length: couriers }, ping);
    await eventually(async () => {
      const { results } = await this.call("/v1/pings", pings);
      assert.ok(results.every(({ result }) => ["applied", "duplicate", "stale"].includes(result)));
    });
  }

  async open(hash = "") {
    assert.ok(CHROMIUM, "install chromium, or set HEXRANK_TEST_CHROMIUM");
    this.browser ??= await chromium.launch({ executablePath: CHROMIUM });
    const page = await this.browser.newPage({
      viewport: { width: 1360, height: 820 },
      ignoreHTTPSErrors: true,
    });
    page.setDefaultTimeout(TIMEOUT_MS);
    page.on("pageerror", (error) => this.faults.push(error.stack));
    page.on("console", (note) => note.text().includes("Content Security") && this.faults.push(note.text()));
    // The console must need no network.
    await page.route(
      (url) => url.hostname !== "127.0.0.1",
      (route) => {
        this.faults.push(`it asked for ${route.request().url()}`);
        return route.abort();
      },
    );
    await page.goto(`${this.scheme}://${this.server.http}/${hash}`);
    return page;
  }

  async close() {
    await this.browser?.close();
    await this.client?.dispose();
    const running = this.children.filter((child) => child.kill("SIGKILL"));
    await Promise.all(running.map((child) => once(child, "close")));
    rmSync(this.folder, { recursive: true });
    assert.deepEqual(this.faults, []);
  }
}

export async function sees(within, text) {
  await within.getByText(text).first().waitFor();
}

/** The map looks at what is under the mouse only when that moves. */
export async function seesOnHover(page, text) {
  const map = page.getByRole("application");
  await eventually(async () => {
    await map.hover();
    await map.getByText(text).waitFor({ timeout: 300 });
  });
}

export async function seesQueue(page, couriers) {
  const links = page.getByRole("table", { name: "Queue" }).getByRole("link");
  await eventually(async () => assert.deepEqual(await links.allTextContents(), couriers));
}

/** Presses Tab until `target` has the focus. */
export async function tabTo(page, target) {
  await target.waitFor();
  for (let presses = 0; !(await target.evaluate((it) => it === document.activeElement)); presses++) {
    assert.ok(presses < 100, "Tab never gets there");
    await page.keyboard.press("Tab");
  }
}

export async function pressOn(page, role, name) {
  await tabTo(page, page.getByRole(role, { name, exact: true }));
  await page.keyboard.press("Enter");
}

export async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

/** Opens the dialog of a button, and fills its fields, which are given by their labels. */
export async function openDialog(page, button, fields = {}) {
  await page.getByRole("main").getByRole("button", { name: button, exact: true }).click();
  const dialog = page.getByRole("dialog");
  for (const [label, value] of Object.entries(fields)) {
    const field = dialog.getByLabel(new RegExp(`^${label}`));
    await (value === true ? field.check() : field.fill(value));
  }
  return { dialog, confirm: () => dialog.locator("button.primary").click() };
}

/** Takes an action through its dialog, and waits until it has succeeded. */
export async function act(page, button, fields) {
  const { dialog, confirm } = await openDialog(page, button, fields);
  await confirm();
  await dialog.waitFor({ state: "detached" });
}

export const BY_DEE = { Reason: "asked for", "Your name": "dee" };

/** Waits until the value that stands beside a name has this text. */
export async function seesFact(page, name, text) {
  await sees(
    page.locator(".facts > div", { has: page.getByText(name, { exact: true }) }).locator("dd"),
    text,
  );
}
