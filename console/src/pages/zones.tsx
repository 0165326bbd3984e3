import { cellsToMultiPolygon } from "h3-js";
import * as L from "leaflet";
import type { VNode } from "preact";
import type { OrderCounts, Zone } from "../api/orders";
import { count, span } from "../format";
import { useFocus, useOverlay } from "../map/overlay";
import { cellCorners, colour, label } from "../map/shapes";
import { Badge, Failure, Title } from "../parts/show";
import { Pager, Table, usePaging } from "../parts/table";
import { useOrders } from "../parts/with-orders";
import { usePoll } from "../poll";

/** A coordinator reports every five seconds, and a zone without waiting orders soon has none. */
const STALE_AFTER_MS = 20_000;
const MAX_LABELS = 20;

/** H3 joins only cells of one size, which the second digit of an index gives. */
function border(cells: string[]): L.LatLngTuple[][][] {
  const sizes = [...new Set(cells.map((cell) => cell[1]))];
  return sizes.flatMap((size) => cellsToMultiPolygon(cells.filter((cell) => cell[1] === size)));
}

function isStale({ updated_at }: Zone): boolean {
  return Date.now() - Date.parse(updated_at) > STALE_AFTER_MS;
}

function isShort(zone: Zone): boolean {
  return zone.pending_orders > zone.idle_couriers && !isStale(zone);
}

function draw(report: Zone, isLabelled: boolean): L.Layer[] {
  const { zone, cells, mode } = report;
  const isBatch = mode === "batch";
  const style = {
    color: colour(isShort(report) ? "bad" : mode),
    weight: isBatch ? 2.5 : 1.5,
    fillOpacity: isBatch ? 0.16 : 0.03,
    interactive: false,
  };
  const outline = L.polygon(border(cells), style);
  const first = L.latLngBounds(cellCorners(cells[0]!));
  const top = { lat: (2 * first.getNorth() + first.getCenter().lat) / 3, lng: first.getCenter().lng };
  return isLabelled
    ? [outline, label(top, `${zone} · ${mode}${isShort(report) ? " · short of couriers" : ""}`, "center")]
    : [outline];
}

export function ZonesPage(): VNode {
  const api = useOrders();
  const paging = usePaging();
  const page = usePoll(
    () => api.get<{ zones: Zone[]; next: string | null }>("v1/zones", { after: paging.cursor }),
    [paging.cursor],
  );
  const counts = usePoll(() => api.get<OrderCounts>("v1/order-counts"), [], 2000);
  // Those in batch mode are drawn last, and so on top.
  const mapped = (page.data?.zones ?? [])
    .filter((zone) => zone.cells.length)
    .sort((a, b) => b.mode.localeCompare(a.mode));
  useFocus(
    mapped.length ? L.latLngBounds(mapped.flatMap((it) => it.cells.flatMap(cellCorners))) : undefined,
    14,
  );
  useOverlay(
    () => mapped.flatMap((zone) => draw(zone, mapped.length <= MAX_LABELS)),
    [mapped.map((it) => it.zone + it.mode + isShort(it)).join()],
  );

  const openOrders = new Map(Object.entries(counts.data?.zones ?? {}));
  const open = ({ zone }: Zone): number =>
    Object.values(openOrders.get(zone) ?? {}).reduce((sum, it) => sum + it, 0);
  const name = (it: Zone): VNode => (
    <>
      {it.zone}
      {isShort(it) && <small class="fault">Short of couriers</small>}
      {isStale(it) && <small>as of {span(it.updated_at, null)} ago</small>}
    </>
  );
  return (
    <>
      <Title text="Dispatch zones" />
      <p class="quiet">A zone is short of couriers while more orders are pending than couriers are idle.</p>
      <Failure of={page.error ? page : counts} />
      <Table
        name="Zones"
        rows={page.data?.zones}
        id={(zone) => zone.zone}
        empty="No zone has had an order to dispatch yet."
        columns={[
          { name: "Zone", cell: name },
          { name: "Mode", cell: (zone) => <Badge name={zone.mode} /> },
          { name: "Open", cell: (zone) => count(counts.data && open(zone)), isEnd: true },
          { name: "Pending", cell: (zone) => count(zone.pending_orders), isEnd: true },
          { name: "Idle", cell: (zone) => count(zone.idle_couriers), isEnd: true },
          { name: "Per km²", cell: (zone) => count(zone.orders_per_km2), isEnd: true },
        ]}
      />
      <Pager paging={paging} next={page.data?.next} />
    </>
  );
}
