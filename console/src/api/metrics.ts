// Rates and quantiles from successive readings of /metrics.

export interface Reading {
  atMs: number;
  roundTripMs: number;
  /** By series: the name without its prefix, and any labels. */
  values: Map<string, number>;
}

export function parseMetrics(text: string): Map<string, number> {
  const samples = text.matchAll(/^hexrank_(\S+) (\S+)$/gm);
  return new Map(Array.from(samples, ([, series, value]) => [series!, Number(value)]));
}

/**
 * A follower counts each call that it passes to the leader as refused, and the console itself looks for
 * things that may be gone. Neither is a caller's trouble.
 */
const HARMLESS = /^refusals_total\{code="(not_leader|too_stale|not_found)"/;

/** The sum over all of a metric's labels. */
export function total({ values }: Reading, name: string): number {
  let sum = 0;
  for (const [series, value] of values)
    if (series.split("{")[0] === name && !HARMLESS.test(series)) sum += value;
  return sum;
}

/** One figure for each reading but the first. */
export function between<T>(readings: Reading[], figure: (before: Reading, now: Reading) => T): T[] {
  return readings.slice(1).map((now, at) => figure(readings[at]!, now));
}

/** For each second. A counter falls when the server restarts, which gives no rate. */
export function rates(readings: Reading[], counter: string): (number | null)[] {
  return between(readings, (before, now) => {
    const rise = total(now, `${counter}_total`) - total(before, `${counter}_total`);
    return rise < 0 ? null : (rise * 1000) / (now.atMs - before.atMs);
  });
}

/** The bound of the bucket that holds that share of what a histogram gained. */
export function quantile(before: Reading, now: Reading, histogram: string, share: number): number | null {
  const gain = (series: string): number => (now.values.get(series) ?? 0) - (before.values.get(series) ?? 0);
  const count = gain(`${histogram}_count`);
  const buckets = [...now.values.keys()].filter((series) => series.startsWith(`${histogram}_bucket`));
  const bucket = count > 0 ? buckets.find((series) => gain(series) >= share * count) : undefined;
  return bucket ? Number(bucket.split('"')[1]!.replace("Inf", "Infinity")) : null;
}
