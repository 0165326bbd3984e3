// Who did what.

import type { VNode } from "preact";
import type { AuditEntry, Page } from "../api/state";
import { useDesk } from "../context";
import { clock } from "../format";
import { useKept } from "../kept";
import { daysAgo, FilterForm, Period, type Filters } from "../parts/filters";
import { byCourier, tell } from "../parts/history";
import { AreaLink, Failure, Title } from "../parts/show";
import { Pager, Table, usePaging } from "../parts/table";
import { usePoll } from "../poll";

function what(entry: AuditEntry): VNode {
  const value = (it: unknown): string => (it == null ? "not set" : JSON.stringify(it));
  return (
    <>
      {byCourier(entry, tell(entry))}
      {entry.changes?.map(({ field, from, to }) => (
        <small>
          {field}: {value(from)} → {value(to)}
        </small>
      ))}
    </>
  );
}

export function AuditPage({ asked }: { asked: Filters }): VNode {
  const { server } = useDesk();
  const [filters, setFilters] = useKept<Filters>(
    "filters",
    Object.keys(asked).length ? asked : { days: "1" },
  );
  const [{ days, area_id, courier_id, token }, paging] = [filters, usePaging()];
  const read = (): Promise<Page<AuditEntry>> =>
    server.get("v1/audit", {
      since: daysAgo(days),
      area_id,
      courier_id,
      token,
      after: paging.cursor,
      limit: 50,
    });
  const page = usePoll(read, [filters, paging.cursor], 3000);
  const filter = (changed: Filters): void => {
    setFilters(changed);
    paging.go(() => []);
  };
  return (
    <>
      <Title kind="Operators' actions and changes to areas, oldest first" text="Audit" />
      <FilterForm
        filters={filters}
        onChange={filter}
        texts={{ area_id: "Area", courier_id: "Courier", token: "Token's name" }}
      >
        <Period label="Period" days={days} longest="All that is kept" />
      </FilterForm>
      <Failure of={page} />
      <Table
        name="Audit"
        rows={page.data?.items}
        id={(it) => it.entry_id}
        empty="There is nothing."
        columns={[
          { name: "When", cell: (it) => clock(it.at) },
          { name: "Area", cell: (it) => it.area_id && <AreaLink id={it.area_id} /> },
          { name: "What", cell: what },
          { name: "Token", cell: (it) => it.by.token ?? "–", isEnd: true },
        ]}
      />
      <Pager paging={paging} next={page.data?.next} />
    </>
  );
}
