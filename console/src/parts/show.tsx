// Small ways of showing things, shared by the pages.

import type { ComponentChildren, VNode } from "preact";
import { url } from "../api/http";
import { words } from "../format";
import type { Polled } from "../poll";

export function Title({
  text,
  kind,
  children,
}: {
  text: string;
  kind?: string;
  children?: ComponentChildren;
}): VNode {
  return (
    <div class="title">
      {kind && <p class="quiet">{kind}</p>}
      <h1>{text}</h1>
      {children}
    </div>
  );
}

/** A status, state or mode, in the colour that the style sheet gives its name. */
export function Badge({ name }: { name: string }): VNode {
  return <span class={`badge is-${name}`}>{words(name)}</span>;
}

export function CourierLink({ id }: { id: string }): VNode {
  return <a href={url`#/couriers/${id}`}>{id}</a>;
}

export function AreaLink({ id, name }: { id: string; name?: string | null }): VNode {
  return <a href={url`#/areas/${id}`}>{name ?? id}</a>;
}

export function FenceLink({ id, name }: { id: string; name?: string | null }): VNode {
  return <a href={url`#/fences/${id}`}>{name ?? id}</a>;
}

export function Failure({ of }: { of: Polled<unknown> }): VNode | null {
  return of.error ? (
    <p role="status" class="notice bad failure">
      {of.error.message}
    </p>
  ) : null;
}

/** Pairs of a name and a value. One without a value is left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }): VNode {
  const given = Object.entries(of).filter(([, value]) => value || value === 0);
  return (
    <dl class="facts">
      {given.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** A figure, and if `trend` is given, how it has gone. */
export function Figure({
  name,
  value,
  note,
  trend,
}: {
  name: string;
  value: string;
  note?: ComponentChildren;
  trend?: (number | null)[];
}): VNode {
  const top = Math.max(...(trend ?? []).filter((it) => Number.isFinite(it)).map(Number), Number.EPSILON);
  const points = trend?.flatMap((it, at) => (it == null ? [] : [`${at},${1 - Math.min(1, it / top)}`]));
  return (
    <div class="figure" role="group" aria-label={name}>
      <span>{name}</span>
      <strong>{value}</strong>
      {note && <small>{note}</small>}
      {trend && (
        <svg
          viewBox={`0 -0.1 ${Math.max(1, trend.length - 1)} 1.2`}
          preserveAspectRatio="none"
          aria-hidden="true"
        >
          <polyline points={points?.join(" ")} />
        </svg>
      )}
    </div>
  );
}

export function Meter({ part, whole }: { part: number; whole: number }): VNode {
  return (
    <span class="meter" aria-hidden="true">
      <span style={{ width: `${part && Math.min(100, (100 * part) / whole)}%` }} />
    </span>
  );
}

export interface Moment {
  key: number;
  time: string;
  text: ComponentChildren;
  isBad?: boolean;
}

/** Given oldest first, and shown newest first. */
export function Timeline({ moments }: { moments: Moment[] }): VNode {
  if (!moments.length) return <p class="empty">Nothing yet.</p>;
  return (
    <ol class="timeline">
      {moments.toReversed().map(({ key, time, text, isBad }) => (
        <li key={key} class={isBad ? "bad" : ""}>
          <time>{time}</time>
          <span>{text}</span>
        </li>
      ))}
    </ol>
  );
}
