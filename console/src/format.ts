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

/** In the browser's time zone, with the day unless it is today. */
export function clock(time: string | number): string {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = isToday ? "" : `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} `;
  return day + date.toLocaleTimeString("en-GB");
}

export function money(minor: number, currency: string): string {
  const format = new Intl.NumberFormat("en", { style: "currency", currency });
  return format.format(minor / 10 ** (format.resolvedOptions().maximumFractionDigits ?? 0));
}

/** `on_trip` as `On trip`. */
export function words(name: string): string {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
}
