// What an operator can do to one courier.

import type { VNode } from "preact";
import { url } from "../api/http";
import type { Courier, Place } from "../api/state";
import { useDesk } from "../context";
import { words } from "../format";
import { Action, Field, typed } from "../parts/form";
import {
  authorAndReason,
  Move,
  OperatorAction,
  OperatorFields,
  Reinstate,
  Remove,
  RevokePass,
} from "../parts/operator";

function seconds(fields: FormData): number | undefined {
  return Number(fields.get("minutes")) * 60 || undefined;
}

export function CourierActions({ courier, place }: { courier: Courier; place: Place }): VNode {
  const { server } = useDesk();
  const [id, area, lostIn] = [courier.courier_id, place.area_id, place.last_departure?.area_id];
  const path = url`v1/couriers/${id}`;
  const grant = (fields: FormData): Promise<unknown> =>
    server.post(url`v1/pickup-areas/${typed(fields, "area")}/grant-pass`, {
      ...authorAndReason(fields),
      courier_id: id,
      ttl_s: seconds(fields),
    });
  const setStatus = (fields: FormData): Promise<unknown> =>
    server.post(`${path}/status`, { status: fields.get("status"), expected_version: courier.version });
  const erase = async (): Promise<void> => {
    await server.delete(path);
    location.hash = "/fleet";
  };
  return (
    <div class="buttons">
      {area && place.position != null && (
        <Move
          area={area}
          courier={id}
          position={place.position}
          isOnWaitlist={place.state === "waitlisted"}
        />
      )}
      {area && place.state !== "not_queued" && <Remove area={area} courier={id} />}
      {lostIn && (!area || area === lostIn) && <Reinstate area={lostIn} courier={id} />}
      <Action action="Grant a pass" on={`to ${id}`} onSubmit={grant}>
        <p class="quiet">When they next join that area's queue, they go ahead of all who have no pass.</p>
        <Field label="The area's id">
          <input name="area" required defaultValue={area ?? lostIn ?? ""} />
        </Field>
        <Field label="Valid for (minutes)">
          <input name="minutes" type="number" min="1" required defaultValue="60" />
        </Field>
        <OperatorFields />
      </Action>
      {place.passes.map((pass) => (
        <RevokePass area={pass.area_id} courier={id} />
      ))}
      <Action action="Set the status" on={`of ${id}`} onSubmit={setStatus}>
        <p class="quiet">
          It holds until their phone reports another status than it last did. Any but Available ends a live
          offer and a place in a queue.
        </p>
        <Field label="Status">
          <select name="status">
            {["available", "on_trip", "offline"].map((name) => (
              <option value={name}>{words(name)}</option>
            ))}
          </select>
        </Field>
      </Action>
      {courier.block ? (
        <OperatorAction
          action="Unblock"
          on={id}
          path={`${path}/unblock`}
          effect="They can be found, get offers and join queues again."
          needsNoReason
        />
      ) : (
        <OperatorAction
          action="Block"
          on={id}
          path={`${path}/block`}
          effect="They lose any offer and any place, and get no others. Their jobs stay."
          body={(fields) => ({ ttl_s: seconds(fields) })}
        >
          <Field label="For how many minutes, or empty for until unblocked">
            <input name="minutes" type="number" min="1" />
          </Field>
        </OperatorAction>
      )}
      <Action action="Erase" on={id} onSubmit={erase}>
        <p class="quiet">
          All that the server knows of them is removed, from its files too. This cannot be undone, and is
          refused while they have a job.
        </p>
      </Action>
    </div>
  );
}
