// Who has a place in an area: in the queue, on the waitlist, or kept for them.

import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";
import { absent, url, type Api } from "../api/http";
import type { Courier, Member, Offer, Place, Queue, QueueEvent } from "../api/state";
import { useDesk } from "../context";
import { clock, span } from "../format";
import { Move, Reinstate, Remove } from "../parts/operator";
import { Badge, CourierLink, Failure } from "../parts/show";
import { Pager, Table, usePaging, type Column } from "../parts/table";
import { usePoll } from "../poll";

const PAGE_LEN = 25;

async function reservationOf(server: Api, { courier_id }: Member): Promise<[string, Offer | null]> {
  const courier = await server.get<Courier>(url`v1/couriers/${courier_id}`).catch(absent);
  const offer_id = courier?.offer_id;
  return [courier_id, offer_id ? await server.get<Offer>(url`v1/offers/${offer_id}`).catch(absent) : null];
}

export function Line({ name, area }: { name: "Queue" | "Waitlist"; area: string }): VNode {
  const { server, session } = useDesk();
  const paging = usePaging<number>(name);
  const [offset, waitlist] = [paging.cursor ?? 0, name === "Waitlist"];
  const polled = usePoll(async () => {
    const queue = await server.get<Queue>(url`v1/pickup-areas/${area}/queue`, {
      limit: PAGE_LEN,
      offset,
      waitlist,
    });
    const reserved = queue.couriers.filter((member) => member.state === "reserved");
    return { ...queue, offers: new Map(await Promise.all(reserved.map((it) => reservationOf(server, it)))) };
  }, [offset]);

  const { data } = polled;
  const length = (waitlist ? data?.waitlist_length : data?.queue_length) ?? 0;
  const isPastTheEnd = data != null && offset > 0 && offset >= length;
  useEffect(() => {
    if (isPastTheEnd) paging.go((trail) => trail.filter((start) => start < length));
  }, [isPastTheEnd, offset]);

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
    { name: "Courier", cell: (member) => [<CourierLink id={member.courier_id} />, " ", note(member)] },
    { name: "Waited", cell: (member) => span(member.joined_at, data!.generated_at), isEnd: true },
  ];
  const buttons = ({ courier_id: courier, position }: Member): VNode => (
    <>
      <Move area={area} courier={courier} position={position} isOnWaitlist={waitlist} isInRow />
      <Remove area={area} courier={courier} isInRow />
    </>
  );
  if (session.is_admin) columns.push({ name: "Actions", cell: buttons, isEnd: true });
  return (
    <section>
      <h2>{name}</h2>
      <Failure of={polled} />
      <Table
        name={name}
        rows={length && !data?.couriers.length ? undefined : data?.couriers}
        id={(member) => member.courier_id}
        columns={columns}
        empty="Nobody is waiting."
      />
      <Pager paging={paging} next={offset + PAGE_LEN < length ? offset + PAGE_LEN : null} />
    </section>
  );
}

/** The server lists no kept places. They are those of the members whose last event is that they fell silent. */
function fallenSilent(history: QueueEvent[]): string[] {
  const ofPlaces = history.filter((event) => event.courier_id && !["pass", "offer"].includes(event.type));
  const last = new Map(ofPlaces.map((event) => [event.courier_id!, event]));
  return [...last]
    .filter(([, { type, reason }]) => type.startsWith("left") && reason === "expired")
    .map(([id]) => id);
}

export function KeptPlaces({ area, history = [] }: { area: string; history?: QueueEvent[] }): VNode | null {
  const { server, session } = useDesk();
  const paging = usePaging<number>("Kept");
  const silent = fallenSilent(history);
  const offset = (paging.cursor ?? 0) < silent.length ? (paging.cursor ?? 0) : 0;
  const shown = silent.slice(offset, offset + PAGE_LEN);
  const read = (id: string): Promise<Place | null> =>
    server.get<Place>(url`v1/couriers/${id}/place`).catch(absent);
  const { data } = usePoll(() => Promise.all(shown.map(read)), [JSON.stringify(shown)], 5000);
  const kept = data?.filter((place): place is Place => place?.state === "kept" && place.area_id === area);
  if (!kept?.length) return null;

  const columns: Column<Place>[] = [
    { name: "Courier", cell: (place) => <CourierLink id={place.courier_id} /> },
    { name: "Kept until", cell: (place) => (place.kept_until ? clock(place.kept_until) : "–"), isEnd: true },
  ];
  const buttons = ({ courier_id: courier }: Place): VNode => (
    <>
      <Reinstate area={area} courier={courier} isInRow />
      <Remove area={area} courier={courier} isInRow />
    </>
  );
  if (session.is_admin) columns.push({ name: "Actions", cell: buttons, isEnd: true });
  return (
    <section>
      <h2>Kept places</h2>
      <p class="quiet">They have fallen silent, and get their place back with a ping from inside.</p>
      <Table name="Kept places" rows={kept} id={(place) => place.courier_id} columns={columns} empty="" />
      <Pager paging={paging} next={offset + PAGE_LEN < silent.length ? offset + PAGE_LEN : null} />
    </section>
  );
}
