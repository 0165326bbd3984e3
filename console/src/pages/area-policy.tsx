// The fields of an area's policy. The server reads and checks their text, as it does a file's.

import type { VNode } from "preact";
import type { Area, Policy } from "../api/state";
import { Field, FieldFault } from "../parts/form";
import { Facts } from "../parts/show";

const FIELDS: [name: string, label: string, choices?: string[]][] = [
  ["dwell_s", "Dwell before joining (s)"],
  ["heartbeat_s", "Longest silence (s)"],
  ["exit_margin_m", "Margin outside (m)"],
  ["exit_grace_s", "Grace beyond it (s)"],
  ["rejoin_s", "Place kept for (s)"],
  ["max_accuracy_m", "Vaguest fix (m)"],
  ["reservation_s", "Reservation (s)"],
  ["cooldown_s", "Cooldown after a miss (s)"],
  ["on_miss", "Place after a miss", ["keep", "back", "tail"]],
  ["back_places", "Places to go back"],
  ["max_misses", "Misses before removal"],
  ["max_length", "Longest queue"],
  ["priority", "Priority among areas"],
  ["queue_only", "Offers only by the queue", ["true", "false"]],
  ["required_tags", "Required tags, between commas"],
];

function asText(value: Policy[string] | undefined): string {
  return Array.isArray(value) ? value.join(", ") : String(value ?? "");
}

export function changedPolicy(fields: FormData, before: Policy = {}): Policy {
  const changes: Policy = {};
  for (const [name] of FIELDS) {
    const text = String(fields.get(name)).trim();
    if (text === asText(before[name])) continue;
    const value = name === "required_tags" ? text.split(/\s*,\s*/).filter(Boolean) : text;
    changes[name] = text ? value : null;
  }
  return changes;
}

export function PolicyFields({ own = {}, inForce = {} }: { own?: Policy; inForce?: Policy }): VNode {
  return (
    <div class="pair">
      {FIELDS.map(([name, label, choices]) => {
        const [value, usual] = [asText(own[name]), own[name] == null ? asText(inForce[name]) : ""];
        return (
          <Field label={label}>
            {choices ? (
              <select name={name}>
                <option value="">{usual ? `default (${usual})` : "default"}</option>
                {choices.map((choice) => (
                  <option {...{ defaultSelected: choice === value }}>{choice}</option>
                ))}
              </select>
            ) : (
              <input name={name} defaultValue={value} placeholder={usual} />
            )}
          </Field>
        );
      })}
    </div>
  );
}

export function labelOf(name: string): string | undefined {
  return FIELDS.find(([known]) => known === name)?.[1];
}

/** For a `catch`: a refusal that names a property of the policy becomes the fault of its field. */
export function markField(error: Error): never {
  const [, name = "", cause = ""] =
    /^feature 1 .*?: (?:property )?([a-z_]+):? (.*?)(?: \(nothing was loaded.*)?$/s.exec(error.message) ?? [];
  throw labelOf(name) ? new FieldFault(name, cause) : error;
}

export function PolicyFacts({ area: { policy, city_id, serves } }: { area: Area }): VNode {
  const facts = FIELDS.map(([name, label]) => [label, asText(policy[name]) || "Not set"]);
  return (
    <Facts
      of={{
        City: city_id,
        ...Object.fromEntries(facts),
        "Serves pickups": serves && "In a region of its own",
      }}
    />
  );
}
