// A benchmark: frames a second while the map is dragged in circles, for a small fleet and a large one.

import { Rig, sees } from "./rig.js";

const SECONDS = 10;

async function measure(couriers) {
  const rig = await new Rig().configure("").serve();
  await rig.scatter(couriers);
  const page = await rig.open();
  await sees(page, /^[1-9][\d,]* in view/);
  const counting = page.evaluate(async (seconds) => {
    const times = [await new Promise(requestAnimationFrame)];
    while (times.at(-1) - times[0] < 1000 * seconds) times.push(await new Promise(requestAnimationFrame));
    return times.slice(1).map((time, at) => time - times[at]);
  }, SECONDS);
  let isDone = false;
  counting.then(() => (isDone = true));
  for (let turn = 0; !isDone; turn++) {
    await page.mouse.move(900, 430);
    await page.mouse.down();
    await page.mouse.move(900 + 150 * Math.cos(2 * turn), 430 + 150 * Math.sin(2 * turn), { steps: 30 });
    await page.mouse.up();
  }
  const frames = (await counting).sort((a, b) => a - b);
  await rig.close();
  return {
    couriers,
    frames_per_s: frames.length / SECONDS,
    p99_ms: Math.round(frames.at(-frames.length / 100 - 1)),
  };
}

const [few, many] = [await measure(1000), await measure(100_000)];
console.table([few, many]);
console.log(`ratio: ${(many.frames_per_s / few.frames_per_s).toFixed(2)}`);
