// Operators' overrides of the routing, with what each has cost.

import type { VNode } from "preact";
import { url } from "../api/http";
import type { Override } from "../api/orders";
import { clock, count, duration, money, parseMoney, words } from "../format";
import { Action, Check, Field, FieldFault, typed } from "../parts/form";
import { authorAndReason, OperatorFields } from "../parts/operator";
import { Badge, Failure } from "../parts/show";
import { Table } from "../parts/table";
import { useOrders } from "../parts/with-orders";
import { usePoll } from "../poll";

const SCOPES = ["warehouses", "carriers", "regions", "categories", "tiers"];
const HOUR_MS = 3_600_000;

function rule({ effect, scope }: Override, currency: string | null): string {
  const what =
    typeof effect === "string"
      ? words(effect)
      : `Score ${effect.adjust_minor > 0 ? "+" : ""}${money(effect.adjust_minor, currency)}`;
  const lists = Object.entries(scope).filter(([, names]) => names.length);
  return `${what} · ${lists.map(([kind, names]) => `${kind}: ${names.join(", ")}`).join(" · ")}`;
}

function terms(fields: FormData, currency: string | null): object {
  const adjust_minor = parseMoney(typed(fields, "amount"), currency);
  const adjusts = fields.get("effect") === "adjust";
  if (adjusts && adjust_minor == null)
    throw new FieldFault("amount", "give a plain amount, with a minus to favour these parcels.");
  const names = (kind: string): string[] =>
    typed(fields, kind)
      .split(/\s*,\s*/)
      .filter(Boolean);
  return {
    ...authorAndReason(fields),
    override_id: typed(fields, "id"),
    scope: Object.fromEntries(SCOPES.map((kind) => [kind, names(kind)])),
    effect: adjusts ? { adjust_minor } : fields.get("effect"),
    expires_at: new Date(Date.now() + Number(fields.get("hours")) * HOUR_MS),
    shadow: fields.has("shadow"),
  };
}

export function Overrides({ currency }: { currency: string | null }): VNode {
  const api = useOrders();
  const polled = usePoll(() => api.get<{ overrides: Override[] }>("v1/routing/overrides"), [], 3000);
  const name = (it: Override): VNode => (
    <>
      <b>{it.override_id}</b>
      <small>
        {it.author}: “{it.reason}”
      </small>
    </>
  );
  const end = ({ override_id, live }: Override): VNode | false =>
    live && (
      <Action
        action="End"
        on={override_id}
        isInRow
        onSubmit={() => api.post(url`v1/routing/overrides/${override_id}/end`).then(polled.refresh)}
      >
        <p class="quiet">New decisions no longer heed it. Those that it has changed stay as they are.</p>
      </Action>
    );
  return (
    <section>
      <div class="title">
        <h2>Overrides</h2>
        <Action
          action="Add"
          on="an override"
          onSubmit={async (fields) =>
            api.post("v1/routing/overrides", terms(fields, currency)).then(polled.refresh)
          }
        >
          <p class="quiet">
            It applies to the parcels that match each list that you fill. Put commas between names.
          </p>
          <div class="pair">
            <Field label="Id">
              <input name="id" required />
            </Field>
            {SCOPES.map((kind) => (
              <Field label={words(kind)}>
                <input name={kind} />
              </Field>
            ))}
            <Field label="Effect">
              <select name="effect">
                <option value="forbid">Forbid</option>
                <option value="allow">Allow</option>
                <option value="adjust">Add an amount to the score</option>
              </select>
            </Field>
            <Field label="Amount to add">
              <input name="amount" />
            </Field>
            <Field label="Ends after (hours)">
              <input name="hours" type="number" min="1" required defaultValue="24" />
            </Field>
          </div>
          <Check name="shadow">Shadow: change nothing, and only measure</Check>
          <OperatorFields />
        </Action>
      </div>
      <Failure of={polled} />
      <Table
        name="Overrides"
        rows={polled.data?.overrides}
        id={(it) => it.override_id}
        empty="There are none."
        columns={[
          { name: "Override", cell: name },
          { name: "Rule", cell: (it) => rule(it, currency) },
          {
            name: "State",
            cell: (it) => [
              <Badge name={it.live ? "active" : "ended"} />,
              " ",
              it.shadow && <Badge name="shadow" />,
            ],
            isEnd: true,
          },
          { name: "Age", cell: (it) => duration(it.age_s), isEnd: true },
          { name: "Ends", cell: (it) => clock(it.ends_at), isEnd: true },
          { name: "Decisions changed", cell: (it) => count(it.decisions_changed), isEnd: true },
          {
            name: "Cost",
            cell: (it) => [money(it.cost_minor, currency), it.shadow && <small>not spent</small>],
            isEnd: true,
          },
          { name: "Actions", cell: end, isEnd: true },
        ]}
      />
      <p class="quiet">
        Costs are shipping plus the expected penalty. A shadow override changes nothing, and shows what it
        would have cost.
      </p>
    </section>
  );
}
