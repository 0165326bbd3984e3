// Fences, and who is inside each.

import * as L from "leaflet";
import type { VNode } from "preact";
import { absent, url } from "../api/http";
import type { Fence, Page } from "../api/state";
import { useDesk } from "../context";
import { clock, count, duration, span } from "../format";
import { useFocus, useOverlay } from "../map/overlay";
import { colour, label, outlineBounds, outlineLayer } from "../map/shapes";
import { Action } from "../parts/form";
import { CourierLink, Facts, Failure, FenceLink, Title } from "../parts/show";
import { Pager, Table, usePaging } from "../parts/table";
import { usePoll } from "../poll";

const PAGE_LEN = 25;

/** Draws the fences that have an outline, and goes to them. */
function useOnMap(fences: (Fence | null | undefined)[] = []): void {
  const drawn = fences.flatMap((it) =>
    it?.outline ? [{ ...it, outline: it.outline, bounds: outlineBounds(it.outline) }] : [],
  );
  const style = {
    color: colour("fence"),
    weight: 2,
    dashArray: "5 4",
    fillOpacity: 0.08,
    interactive: false,
  };
  useFocus(
    drawn.length
      ? L.latLngBounds(drawn.flatMap(({ bounds }) => [bounds.getNorthEast(), bounds.getSouthWest()]))
      : undefined,
    16,
  );
  useOverlay(
    () =>
      drawn.flatMap(({ fence_id, name, outline, bounds }) => [
        outlineLayer(outline, style),
        label([bounds.getNorth(), bounds.getCenter().lng], name ?? fence_id),
      ]),
    [drawn.map((it) => it.fence_id + it.bounds.toBBoxString()).join()],
  );
}

export function FencesPage(): VNode {
  const { server } = useDesk();
  const paging = usePaging();
  const page = usePoll(
    () => server.get<Page<Fence>>("v1/fences", { after: paging.cursor, limit: PAGE_LEN }),
    [paging.cursor],
  );
  const ids = page.data?.items.map((fence) => fence.fence_id) ?? [];
  const read = (id: string): Promise<Fence | null> => server.get<Fence>(url`v1/fences/${id}`).catch(absent);
  useOnMap(usePoll(() => Promise.all(ids.map(read)), [JSON.stringify(ids)], 15_000).data);
  return (
    <>
      <Title text="Fences" />
      <p class="quiet">A fence reports who enters, leaves or crosses it. The map shows those of this page.</p>
      <Failure of={page} />
      <Table
        name="Fences"
        rows={page.data?.items}
        id={(it) => it.fence_id}
        empty="There are none. Load some with hexrank fences load."
        columns={[
          {
            name: "Fence",
            cell: (it) => [
              <FenceLink id={it.fence_id} name={it.name} />,
              it.courier_id && <small>only for {it.courier_id}</small>,
            ],
          },
          { name: "Inside", cell: (it) => count(it.couriers_inside), isEnd: true },
        ]}
      />
      <Pager paging={paging} next={page.data?.next} />
    </>
  );
}

export function FencePage({ id }: { id: string }): VNode {
  const { server, session } = useDesk();
  const [path, paging] = [url`v1/fences/${id}`, usePaging()];
  const polled = usePoll(() => server.get<Fence>(path), [], 2000);
  const query = { after: paging.cursor, limit: PAGE_LEN };
  const inside = usePoll(
    () => server.get<Page<{ courier_id: string; entered_at: string }>>(`${path}/couriers`, query),
    [paging.cursor],
  );
  const fence = polled.data;
  useOnMap([fence]);
  const remove = async (): Promise<void> => {
    await server.delete(path);
    location.hash = "/fences";
  };

  if (!fence) return <Failure of={polled} />;
  return (
    <>
      <Title kind={`Fence ${id}`} text={fence.name ?? id}>
        {session.is_admin && (
          <Action action="Delete" on={`the fence ${id}`} onSubmit={remove}>
            <p class="quiet">Each courier who is inside is reported as having left it.</p>
          </Action>
        )}
      </Title>
      <Facts
        of={{
          "Only for": fence.courier_id && <CourierLink id={fence.courier_id} />,
          "Only with the tags": fence.tags.join(", "),
          "Entered after": duration(fence.dwell_s),
          "Margin outside": `${fence.exit_margin_m} m`,
          Ends: fence.once ? "With its first event" : fence.expires_at && clock(fence.expires_at),
        }}
      />
      <section>
        <h2>Inside</h2>
        <Table
          name="Inside"
          rows={inside.data?.items}
          id={(it) => it.courier_id}
          empty="Nobody is inside."
          columns={[
            { name: "Courier", cell: (it) => <CourierLink id={it.courier_id} /> },
            { name: "For", cell: (it) => span(it.entered_at, null), isEnd: true },
          ]}
        />
        <Pager paging={paging} next={inside.data?.next} />
      </section>
    </>
  );
}
