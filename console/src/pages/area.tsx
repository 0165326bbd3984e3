// One pickup area, with its live queue.

import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { absent, url, type Api } from "../api/http";
import type { Area, Courier, Member, Offer, Place, Queue } from "../api/state";
import { useDesk } from "../context";
import { count, duration, span } from "../format";
import { useFocus } from "../map/overlay";
import { outlineBounds } from "../map/shapes";
import { History } from "../parts/history";
import { Badge, CourierLink, Failure, Figure, Title } from "../parts/show";
import { Pager, Table, usePaging, type Column } from "../parts/table";
import { usePoll } from "../poll";
import { OperatorDialog, type Intervention } from "./area-actions";

const PAGE_LEN = 25;

async function reservationOf(server: Api, { courier_id }: Member): Promise<[string, Offer | null]> {
  const courier = await server.get<Courier>(url`v1/couriers/${courier_id}`).catch(absent);
  const offer_id = courier?.offer_id;
  return [courier_id, offer_id ? await server.get<Offer>(url`v1/offers/${offer_id}`).catch(absent) : null];
}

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
  const { server, session, atlas } = useDesk();
  const path = url`v1/pickup-areas/${id}`;
  const area = usePoll(() => server.get<Area>(path), [], 2000);
  const waits = usePoll(() => readWaits(server, path), []);
  const [intervention, setIntervention] = useState<Intervention | null>(null);
  useFocus(area.data && outlineBounds(area.data.outline), 16.5);

  if (!area.data) return <Failure of={area} />;
  const { head, tail, queue } = waits.data ?? {};
  const isPaused = area.data.policy.status === "paused";
  const act = session.is_admin ? setIntervention : undefined;
  return (
    <>
      <Title kind={`Pickup area ${id}`} text={area.data.name ?? id}>
        <Badge name={isPaused ? "paused" : "active"} />
      </Title>
      {act && (
        <div class="buttons">
          <button onClick={() => act({ verb: isPaused ? "resume" : "pause" })}>
            {isPaused ? "Resume" : "Pause"}
          </button>
          <a class="button" href={url`#/edit-area/${id}`}>
            Edit outline and policy
          </a>
        </div>
      )}
      <Failure of={waits} />
      <div class="figures">
        <Figure name="In line" value={count(queue?.queue_length)} />
        <Figure name="First has waited" value={head ? span(head.joined_at, queue!.generated_at) : "–"} />
        <Figure name="Last can expect" value={duration(tail?.estimated_wait_s)} />
      </div>
      <Line name="Queue" path={path} act={act} />
      {!!queue?.waitlist_length && <Line name="Waitlist" path={path} act={act} />}
      <History path={path} names="courier" />
      {intervention && (
        <OperatorDialog
          path={path}
          intervention={intervention}
          onClose={() => {
            setIntervention(null);
            [area, waits, atlas].forEach((it) => it.refresh());
          }}
        />
      )}
    </>
  );
}

interface LineProps {
  name: "Queue" | "Waitlist";
  path: string;
  act?(intervention: Intervention): void;
}

function Line({ name, path, act }: LineProps): VNode {
  const { server } = useDesk();
  const paging = usePaging<number>();
  const [offset, waitlist] = [paging.cursor ?? 0, name === "Waitlist"];
  const polled = usePoll(async () => {
    const queue = await server.get<Queue>(`${path}/queue`, { limit: PAGE_LEN, offset, waitlist });
    const reserved = queue.couriers.filter((member) => member.state === "reserved");
    return { ...queue, offers: new Map(await Promise.all(reserved.map((it) => reservationOf(server, it)))) };
  }, [offset]);

  const { data } = polled;
  const note = (member: Member): ComponentChildren => {
    const offer = data?.offers.get(member.courier_id);
    const what =
      offer &&
      `${offer.jobs.join(", ") || `offer ${offer.offer_id}`}, ${span(data!.generated_at, offer.expires_at)} left`;
    return (
      <>
        {member.with_pass && <Badge name="pass" />}{" "}
        {member.state !== "waiting" && <Badge name={member.state} />}
        {what && <small>{what}</small>}
      </>
    );
  };
  const columns: Column<Member>[] = [
    { name: "#", cell: (member) => member.position, isEnd: true },
    {
      name: "Courier",
      cell: (member) => (
        <>
          <CourierLink id={member.courier_id} /> {note(member)}
        </>
      ),
    },
    { name: "Waited", cell: (member) => span(member.joined_at, data!.generated_at), isEnd: true },
  ];
  const buttons = (member: Member): VNode[] =>
    (["Move", "Remove"] as const).map((word) => (
      <button
        class="small"
        aria-label={`${word} ${member.courier_id}`}
        onClick={() => act?.({ verb: word === "Move" ? "move" : "remove", member })}
      >
        {word}
      </button>
    ));
  if (act) columns.push({ name: "Actions", cell: buttons, isEnd: true });
  const length = (waitlist ? data?.waitlist_length : data?.queue_length) ?? 0;
  return (
    <section>
      <h2>{name}</h2>
      <Failure of={polled} />
      <Table
        name={name}
        rows={data?.couriers}
        id={(member) => member.courier_id}
        columns={columns}
        empty="Nobody is waiting."
      />
      <Pager paging={paging} next={offset + PAGE_LEN < length ? offset + PAGE_LEN : null} />
    </section>
  );
}
