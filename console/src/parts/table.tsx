import type { ComponentChildren, VNode } from "preact";
import { useKept } from "../kept";

export interface Column<T> {
  name: string;
  cell(row: T): ComponentChildren;
  /** Figures and buttons stand to the right, and take no more room than they need. */
  isEnd?: boolean;
}

interface Props<T> {
  name: string;
  /** Absent until they have been read. */
  rows?: T[];
  /** Rows keep their elements, and so the keyboard's focus, as they move. */
  id(row: T): string | number;
  columns: Column<T>[];
  empty: string;
}

export function Table<T>({ name, rows, id, columns, empty }: Props<T>): VNode | null {
  if (!rows) return null;
  if (!rows.length) return <p class="empty">{empty}</p>;
  const side = (column: Column<T>): string => (column.isEnd ? "end" : "");
  return (
    <div class="table-frame">
      <table aria-label={name}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th class={side(column)}>{column.name}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={id(row)}>
              {columns.map((column) => (
                <td class={side(column)}>{column.cell(row)}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export interface Paging<C> {
  /** Where the page starts; absent on the first. */
  cursor?: C;
  go(trail: (before: C[]) => C[]): void;
}

/** `name` tells the lists of one page apart. */
export function usePaging<C = string>(name = "page"): Paging<C> {
  const [trail, setTrail] = useKept<C[]>(name, []);
  return { cursor: trail.at(-1), go: (change) => setTrail(change(trail)) };
}

export function Pager<C>({ paging, next }: { paging: Paging<C>; next?: C | null }): VNode | null {
  if (paging.cursor == null && next == null) return null;
  const forth = (trail: C[]): C[] => (next == null || next === trail.at(-1) ? trail : [...trail, next]);
  return (
    <div class="buttons">
      <button aria-disabled={paging.cursor == null} onClick={() => paging.go((trail) => trail.slice(0, -1))}>
        Previous
      </button>
      <button aria-disabled={next == null} onClick={() => paging.go(forth)}>
        Next
      </button>
    </div>
  );
}
