// The fleet is in the page's address, so that a link or a reload stays in it.

import type { VNode } from "preact";

export const NAMED_FLEET = new URLSearchParams(location.search).get("fleet") || null;

/** Returns the fleet that the pages show, or null if the user must choose one. */
export function shownFleet(usable: string[]): string | null {
  if (NAMED_FLEET) return usable.includes(NAMED_FLEET) ? NAMED_FLEET : null;
  if (usable.includes("default")) return "default";
  return usable.length === 1 ? usable[0]! : null;
}

export function FleetSwitch({ usable, shown }: { usable: string[]; shown: string | null }): VNode {
  const go = (event: Event): void => {
    const fleet = (event.currentTarget as HTMLSelectElement).value;
    // An id means something else in another fleet, so only the tab is kept.
    const tab = location.hash.split("/").slice(0, 2).join("/");
    location.assign(`?${new URLSearchParams({ fleet })}${tab}`);
  };
  return (
    <select aria-label="Fleet" value={shown ?? ""} onChange={go}>
      {!shown && <option value="">Choose a fleet</option>}
      {usable.toSorted().map((fleet) => (
        <option value={fleet}>{fleet}</option>
      ))}
    </select>
  );
}
