// Keeps the map's labels from covering each other.

function overlap(a: DOMRect, b: DOMRect): boolean {
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

/** Hides each label that would cover another. A page's own come before those of the areas, and later ones first. */
export function hideCoveringLabels(map: HTMLElement): void {
  const labels = (selector: string): HTMLElement[] =>
    [...map.querySelectorAll<HTMLElement>(selector)].reverse();
  const shown: DOMRect[] = [];
  for (const label of [...labels(".label:not(.of-area)"), ...labels(".label.of-area")]) {
    const box = label.getBoundingClientRect();
    const covers = shown.some((other) => overlap(box, other));
    label.style.visibility = covers ? "hidden" : "";
    if (!covers) shown.push(box);
  }
}
