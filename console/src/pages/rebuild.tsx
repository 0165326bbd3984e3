// Deriving a queue again from the server's recordings: first a preview, and then for real.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { QueueChanges } from "../api/state";
import { useDesk } from "../context";
import { couriers, words } from "../format";
import { Action, Check, Form } from "../parts/form";
import { authorAndReason, OperatorFields } from "../parts/operator";
import { AreaLink, Badge, CourierLink, Title } from "../parts/show";
import { Table } from "../parts/table";
import { WHY_NOT } from "./courier";

interface Outcome extends QueueChanges {
  ignore_operators: boolean;
  isApplied: boolean;
}

export function RebuildPage({ id }: { id: string }): VNode {
  const { server, session } = useDesk();
  const [outcome, setOutcome] = useState<Outcome | null>(null);
  const rebuild = async (ignore_operators: boolean, applied_by?: string[]): Promise<void> => {
    const changes = await server.post<QueueChanges>("console/rebuild", {
      area_id: id,
      ignore_operators,
      applied_by,
    });
    setOutcome({ ...changes, ignore_operators, isApplied: applied_by != null });
  };
  const apply = (fields: FormData): Promise<void> => {
    const { author, reason } = authorAndReason(fields);
    return rebuild(outcome!.ignore_operators, [author, reason!]);
  };

  if (!session.is_admin) return <p class="notice">A rebuild needs a token with the role admin.</p>;
  return (
    <>
      <Title kind={`Pickup area ${id}`} text="Rebuild the queue" />
      <p class="quiet">
        This replays the pings that this server has recorded, under the present policy of <AreaLink id={id} />
        . A preview changes nothing.
        {session.node_id != null &&
          " Only the leader records, so after a change of leader use hexrank rebuild with the files of both."}
      </p>
      {session.records_pings ? (
        <section>
          <Form action="Preview" onSubmit={(fields) => rebuild(fields.has("ignore_operators"))}>
            <Check name="ignore_operators">Leave out what operators have done</Check>
          </Form>
        </section>
      ) : (
        <p class="notice">
          This server records no pings. Start it with <code>--record-pings</code>, or give{" "}
          <code>hexrank rebuild</code> files of your own.
        </p>
      )}
      {outcome && (
        <section>
          <h2 aria-live="polite">
            {outcome.isApplied ? "The queue now has" : "The queue would have"} {couriers(outcome.length)}
          </h2>
          <Table
            name="Changes"
            rows={outcome.changes}
            id={(it) => it.courier_id}
            empty="The live queue is as the pings say."
            columns={[
              {
                name: "Courier",
                cell: (it) => [
                  <CourierLink id={it.courier_id} />,
                  it.why_not && <small>{WHY_NOT[it.why_not] ?? words(it.why_not)}</small>,
                ],
              },
              { name: "Change", cell: (it) => <Badge name={it.change} />, isEnd: true },
              { name: "From", cell: (it) => it.from ?? "–", isEnd: true },
              { name: "To", cell: (it) => it.to ?? "–", isEnd: true },
            ]}
          />
          {!outcome.isApplied && outcome.changes.length > 0 && (
            <div class="buttons">
              <Action action="Apply" on="the rebuild" onSubmit={apply}>
                <p class="quiet">
                  The pings are replayed once more, with those that have come since the preview, and the queue
                  gets that order.
                </p>
                <OperatorFields />
              </Action>
            </div>
          )}
        </section>
      )}
    </>
  );
}
