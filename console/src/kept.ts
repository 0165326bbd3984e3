// What a page keeps in the browser's history, so that going back returns to the same place.

import type { RefObject } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";

/** A list that is still shorter than it was after this long will not get there. */
const RESTORE_WITHIN_MS = 5000;

function keep(name: string, value: unknown): void {
  history.replaceState({ ...history.state, [name]: value }, "");
}

export function useKept<T>(name: string, initial: T): [T, (value: T) => void] {
  const [value, setValue] = useState<T>(history.state?.[name] ?? initial);
  const set = (value: T): void => {
    keep(name, value);
    setValue(value);
  };
  return [value, set];
}

export function useKeptScroll(panel: RefObject<HTMLElement | null>, page: string): void {
  useLayoutEffect(() => {
    const [element, top, until] = [
      panel.current!,
      history.state?.scroll ?? 0,
      Date.now() + RESTORE_WITHIN_MS,
    ];
    let frame = 0;
    const restore = (): void => {
      element.scrollTop = top;
      if (element.scrollTop < top - 1 && Date.now() < until) frame = requestAnimationFrame(restore);
    };
    if (top) restore();
    // A page is left by a click, which Enter on a link also makes.
    const save = (): void => keep("scroll", element.scrollTop);
    addEventListener("click", save, true);
    return () => {
      cancelAnimationFrame(frame);
      removeEventListener("click", save, true);
    };
  }, [page]);
}
