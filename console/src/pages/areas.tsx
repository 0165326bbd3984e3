import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { AreaSummary, Loaded, Page } from "../api/state";
import { useDesk } from "../context";
import { count } from "../format";
import { Action, Field, objectOnce, typed } from "../parts/form";
import { AreaLink, Badge, Failure, Title } from "../parts/show";
import { Pager, Table, usePaging } from "../parts/table";
import { usePoll } from "../poll";
import { tellLosses } from "./area-save";

export function AreaTable({ areas, empty }: { areas?: AreaSummary[]; empty: string }): VNode {
  return (
    <Table
      name="Pickup areas"
      rows={areas}
      id={(area) => area.area_id}
      empty={empty}
      columns={[
        {
          name: "Area",
          cell: (area) => [
            <AreaLink id={area.area_id} name={area.name} />,
            area.name && <small>{area.area_id}</small>,
          ],
        },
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
  const [loaded, setLoaded] = useState<Loaded | null>(null);

  const prepareUpload = (): ((fields: FormData) => Promise<void>) => {
    const object = objectOnce();
    return async (fields) => {
      const [file, id_property] = [fields.get("file") as File, typed(fields, "id_property")];
      const path = `v1/pickup-areas?${new URLSearchParams({ file_name: file.name, ...(id_property && { id_property }) })}`;
      const tried = await server.post<Loaded>(`${path}&dry_run=true`, file);
      const warnings = (tried.warnings ?? []).map(
        (warning) => `In the file, ${warning}${warning.endsWith("?") ? "" : "."}`,
      );
      object(`${path} ${file.size} ${file.lastModified}`, [...warnings, tellLosses(tried)]);
      setLoaded(await server.post<Loaded>(path, file));
      areas.refresh();
      atlas.refresh();
    };
  };
  return (
    <>
      <Title text="Pickup areas">
        {session.is_admin && (
          <div class="buttons">
            <a class="button primary" href="#/edit-area">
              Draw
            </a>
            <Action action="Upload" on="areas" prepare={prepareUpload}>
              <p class="quiet">
                All are loaded, or none. One with a known id replaces that area, and keeps its queue.
              </p>
              <Field label="GeoJSON file">
                <input name="file" type="file" required />
              </Field>
              <Field label="Property with the ids, if the features have none">
                <input name="id_property" />
              </Field>
            </Action>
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
    </>
  );
}
