// Dispatches a ride through ioredis. The arguments are the server's URL and the protocol's version.

import assert from "node:assert/strict";
import { Redis } from "ioredis";

const client = new Redis(process.argv[2], { protocol: Number(process.argv[3]), connectionName: "dispatcher" });
const reader = client.duplicate();
const hx = async (operation, fields) => JSON.parse(await client.call("HX", operation, JSON.stringify(fields)));

assert.equal(await client.geoadd("default", -122.386, 37.616, "ana", -122.39, 37.62, "bo"), 2);
assert.deepEqual(await client.geosearch("default", "FROMMEMBER", "bo", "BYBOX", 5, 5, "km", "ASC"), ["bo", "ana"]);
assert.deepEqual(await client.zrange("queue:lot", 0, -1), ["ana"]);

const [[, entries]] = await reader.xread("STREAMS", "events", "0");
const next = reader.xread("BLOCK", 0, "STREAMS", "events", entries.at(-1)[0]);
const { offer_id } = await hx("reserve_next", { area_id: "lot", jobs: ["ride"] });
assert.match(JSON.stringify(await next), /"courier_id","ana"/);
assert.equal((await hx("accept_offer", { offer_id })).state, "accepted");
await assert.rejects(hx("reserve_next", { area_id: "lot" }), /NOBODY_FREE/);

const replies = await client.pipeline().zrem("default", "bo").zcard("default").exec();
assert.deepEqual(replies, [[null, 1], [null, 1]]);
await assert.rejects(client.multi().zrem("default", "ana").exec(), /EXECABORT/);
await Promise.all([client.quit(), reader.quit()]);
console.log("done");
