// Figures and names as people read them. What is not known is a dash.

const UNKNOWN = "–";

export function count(value: number | null | undefined): string {
  if (value == null) return UNKNOWN;
  return value.toLocaleString("en", { maximumFractionDigits: Math.abs(value) < 10 ? 1 : 0 });
}

export function percent(share: number | null): string {
  return share == null ? UNKNOWN : `${(share * 100).toFixed(1)}%`;
}

export function milliseconds(ms: number | null | undefined): string {
  return ms == null ? UNKNOWN : `${ms.toLocaleString("en", { maximumSignificantDigits: 2 })} ms`;
}

export function duration(seconds: number | null | undefined): string {
  if (seconds == null) return UNKNOWN;
  const whole = Math.max(0, Math.round(seconds));
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  if (whole < 86_400) return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
  return `${Math.floor(whole / 86_400)} d ${Math.floor(whole / 3600) % 24} h`;
}

/** From one time to another, either of which may be now. */
export function span(from: string | null, to: string | null): string {
  const ms = (time: string | null): number => (time ? Date.parse(time) : Date.now());
  return duration((ms(to) - ms(from)) / 1000);
}

/** In the browser's time zone, with the day unless it is today, and the year unless it is this one. */
export function clock(time: string | number): string {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const day = isToday ? "" : `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short", year })} `;
  return day + date.toLocaleTimeString("en-GB");
}

/** The digits of a currency's minor unit in ISO 4217. A browser knows only those that people write. */
function decimals(currency: string | null): number {
  const isAmong = (codes: string): boolean => codes.split(" ").includes(currency ?? "");
  if (isAmong("BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF")) return 0;
  if (isAmong("BHD IQD JOD KWD LYD OMR TND")) return 3;
  return isAmong("CLF UYW") ? 4 : 2;
}

/** Without a currency, the minor unit is taken for a hundredth. */
export function money(minor: number | null, currency: string | null): string {
  if (minor == null) return UNKNOWN;
  const digits = decimals(currency);
  const style = currency ? ({ style: "currency", currency } as const) : {};
  return (minor / 10 ** digits).toLocaleString("en", {
    ...style,
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
  });
}

/** Reads an amount such as `12.50` into minor units. It returns null for anything that is in doubt. */
export function parseMoney(text: string, currency: string | null): number | null {
  const [, whole, fraction = ""] = /^(-?\d+)(?:[.,](\d+))?$/.exec(text.trim()) ?? [];
  const digits = decimals(currency);
  const couldBeThousands = text.includes(",") && fraction.length === 3;
  return whole && fraction.length <= digits && !couldBeThousands
    ? Number(whole + fraction.padEnd(digits, "0"))
    : null;
}

export function couriers(number: number): string {
  return `${count(number)} ${number === 1 ? "courier" : "couriers"}`;
}

/** `on_trip` as `On trip`. */
export function words(name: string): string {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
}
