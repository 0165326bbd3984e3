// One pickup area: its state, its policy, and what an operator does to it as a whole.

import type { VNode } from "preact";
import { absent, url, type Api } from "../api/http";
import type { Area, Member, Place, Queue } from "../api/state";
import { useDesk } from "../context";
import { count, couriers, duration, span } from "../format";
import { useFocus } from "../map/overlay";
import { outlineBounds } from "../map/shapes";
import { Action, Check } from "../parts/form";
import { History, useHistory } from "../parts/history";
import { OperatorAction } from "../parts/operator";
import { Badge, Failure, Figure, Title } from "../parts/show";
import { usePoll } from "../poll";
import { KeptPlaces, Line } from "./area-places";
import { PolicyFacts } from "./area-policy";

/** The longest wait so far, and the one that the last in line can expect. */
async function readWaits(
  server: Api,
  path: string,
): Promise<{ head?: Member; tail: Place | null; queue: Queue }> {
  const queue = await server.get<Queue>(`${path}/queue`, { limit: 1 });
  const offset = Math.max(0, queue.queue_length - 1);
  const [last] = (await server.get<Queue>(`${path}/queue`, { limit: 1, offset })).couriers;
  const tail = last ? await server.get<Place>(url`v1/couriers/${last.courier_id}/place`).catch(absent) : null;
  return { head: queue.couriers[0], tail, queue };
}

export function AreaPage({ id }: { id: string }): VNode {
  const { server, session } = useDesk();
  const path = url`v1/pickup-areas/${id}`;
  const area = usePoll(() => server.get<Area>(path), []);
  const waits = usePoll(() => readWaits(server, path), []);
  const history = useHistory(path);
  useFocus(area.data && outlineBounds(area.data.outline), 16.5);

  if (!area.data) return <Failure of={area} />;
  const { head, tail, queue } = waits.data ?? {};
  const isPaused = area.data.policy.status === "paused";
  const places = (queue?.queue_length ?? 0) + (queue?.waitlist_length ?? 0);
  return (
    <>
      <Title kind={`Pickup area ${id}`} text={area.data.name ?? id}>
        <Badge name={isPaused ? "paused" : "active"} />
      </Title>
      {session.is_admin && <AreaActions id={id} isPaused={isPaused} places={places} />}
      <Failure of={waits} />
      <div class="figures">
        <Figure name="In line" value={count(queue?.queue_length)} />
        <Figure name="First has waited" value={head ? span(head.joined_at, queue!.generated_at) : "–"} />
        <Figure name="Last can expect" value={duration(tail?.estimated_wait_s)} />
      </div>
      <Line name="Queue" area={id} />
      {!!queue?.waitlist_length && <Line name="Waitlist" area={id} />}
      <KeptPlaces area={id} history={history.data} />
      <details>
        <summary>Policy</summary>
        <PolicyFacts area={area.data} />
      </details>
      <History of={history} names="courier" />
      <a href={url`#/audit?area_id=${id}`}>What operators have done here</a>
    </>
  );
}

function AreaActions({ id, isPaused, places }: { id: string; isPaused: boolean; places: number }): VNode {
  const { server } = useDesk();
  const path = url`v1/pickup-areas/${id}`;
  const remove = async (): Promise<void> => {
    await server.delete(path);
    location.hash = "/areas";
  };
  return (
    <div class="buttons">
      {isPaused ? (
        <OperatorAction
          action="Resume"
          on="the area"
          path={`${path}/resume`}
          effect="The queue runs again, and silence is counted from now."
        />
      ) : (
        <OperatorAction
          action="Pause"
          on="the area"
          path={`${path}/pause`}
          effect="Nobody joins, is reserved or loses a place by silence until it is resumed. One who drives out still loses theirs, unless you keep places."
          body={(fields) => ({ keep_places: fields.has("keep_places") })}
        >
          <Check name="keep_places">Keep the places of those who drive out</Check>
        </OperatorAction>
      )}
      <a class="button" href={url`#/edit-area/${id}`}>
        Edit
      </a>
      <a class="button" href={url`#/rebuild/${id}`}>
        Rebuild
      </a>
      <Action action="Delete" on={`the area ${id}`} onSubmit={remove}>
        <p class="quiet">
          Its queue and its history go with it, and {couriers(places)} will lose a place. This cannot be
          undone.
        </p>
      </Action>
    </div>
  );
}
