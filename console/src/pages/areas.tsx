import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { AreaSummary, Page } from "../api/state";
import { useDesk } from "../context";
import { count } from "../format";
import { Dialog, Field } from "../parts/form";
import { AreaLink, Badge, Failure, Title } from "../parts/show";
import { Pager, Table, usePaging } from "../parts/table";
import { usePoll } from "../poll";

interface Loaded {
  created: number;
  replaced: number;
  unchanged: number;
}

export function AreaTable({ areas, empty }: { areas?: AreaSummary[]; empty: string }): VNode {
  return (
    <Table
      name="Pickup areas"
      rows={areas}
      id={(area) => area.area_id}
      empty={empty}
      columns={[
        { name: "Area", cell: (area) => <AreaLink id={area.area_id} name={area.name} /> },
        { name: "Status", cell: (area) => <Badge name={area.status} />, isEnd: true },
        { name: "In line", cell: (area) => count(area.queue_length), isEnd: true },
      ]}
    />
  );
}

export function AreasPage(): VNode {
  const { server, session, atlas } = useDesk();
  const paging = usePaging();
  const query = { after: paging.cursor, limit: 50 };
  const areas = usePoll(() => server.get<Page<AreaSummary>>("v1/pickup-areas", query), [paging.cursor]);
  const [isUploading, setUploading] = useState(false);
  const [loaded, setLoaded] = useState<Loaded | null>(null);

  const upload = async (fields: FormData): Promise<void> => {
    const property = String(fields.get("id_property")).trim();
    const query = property && `?${new URLSearchParams({ id_property: property })}`;
    setLoaded(await server.post<Loaded>(`v1/pickup-areas${query}`, fields.get("file") as File));
    areas.refresh();
    atlas.refresh();
  };
  return (
    <>
      <Title text="Pickup areas">
        {session.is_admin && (
          <div class="buttons">
            <a class="button primary" href="#/edit-area">
              Draw
            </a>
            <button onClick={() => setUploading(true)}>Upload</button>
          </div>
        )}
      </Title>
      {loaded && (
        <p role="status" class="notice">
          {count(loaded.created)} created, {count(loaded.replaced)} replaced, {count(loaded.unchanged)}{" "}
          unchanged.
        </p>
      )}
      <Failure of={areas} />
      <AreaTable
        areas={areas.data?.items}
        empty="There are none yet. Draw one on the map, or upload GeoJSON."
      />
      <Pager paging={paging} next={areas.data?.next} />
      {isUploading && (
        <Dialog title="Upload areas" action="Load" onSubmit={upload} onClose={() => setUploading(false)}>
          <p class="quiet">
            All are loaded, or none. One with a known id replaces that area, and keeps its queue.
          </p>
          <Field label="GeoJSON file">
            <input name="file" type="file" required />
          </Field>
          <Field label="Property with the ids, if the features have none">
            <input name="id_property" />
          </Field>
        </Dialog>
      )}
    </>
  );
}
