import type { ComponentChildren, VNode } from "preact";
import { Field } from "./form";

export type Filters = Record<string, string>;

const DAY_MS = 86_400_000;

/** Returns the time so many days ago. */
export function daysAgo(days: string | undefined): string | undefined {
  return days ? new Date(Date.now() - Number(days) * DAY_MS).toISOString() : undefined;
}

interface Props {
  filters: Filters;
  onChange(filters: Filters): void;
  /** The name and the label of each field that is typed. */
  texts?: Record<string, string>;
  children?: ComponentChildren;
}

/** Fields that narrow a list as soon as one has changed. */
export function FilterForm({ filters, onChange, texts = {}, children }: Props): VNode {
  const apply = (event: Event): void => {
    event.preventDefault();
    const given = [...new FormData(event.currentTarget as HTMLFormElement)].map(([name, value]) => [
      name,
      String(value).trim(),
    ]);
    onChange(Object.fromEntries(given.filter(([, value]) => value)));
  };
  return (
    <form class="filters" onChange={apply} onSubmit={apply}>
      {Object.entries(texts).map(([name, label]) => (
        <Field label={label}>
          <input name={name} defaultValue={filters[name] ?? ""} />
        </Field>
      ))}
      {children}
    </form>
  );
}

/** A choice of how many days to look back. `longest` names the choice of no limit, if there is one. */
export function Period({ label, days, longest }: { label: string; days?: string; longest?: string }): VNode {
  const choices = [
    ["1", "The last 24 hours"],
    ["7", "The last 7 days"],
    ["30", "The last 30 days"],
    ["90", "The last 90 days"],
  ];
  return (
    <Field label={label}>
      <select name="days" value={days ?? ""}>
        {[...choices, ...(longest ? [["", longest]] : [])].map(([value, text]) => (
          <option value={value}>{text}</option>
        ))}
      </select>
    </Field>
  );
}
