// What an operator does to queues and couriers. Each action is recorded with who did it and why.

import type { ComponentChildren, VNode } from "preact";
import { url } from "../api/http";
import { useDesk } from "../context";
import { Action, Field, typed } from "./form";

const AUTHOR = "hexrank.author";

export function OperatorFields({ needsNoReason }: { needsNoReason?: boolean }): VNode {
  return (
    <>
      {!needsNoReason && (
        <Field label="Reason">
          <input name="reason" required />
        </Field>
      )}
      <Field label="Your name">
        <input name="author" required defaultValue={localStorage.getItem(AUTHOR) ?? ""} />
      </Field>
    </>
  );
}

/** Reads those fields, and remembers the name for the next time. */
export function authorAndReason(fields: FormData): { author: string; reason?: string } {
  localStorage.setItem(AUTHOR, typed(fields, "author"));
  return {
    author: typed(fields, "author"),
    reason: fields.has("reason") ? typed(fields, "reason") : undefined,
  };
}

interface Props {
  action: string;
  on: string;
  isInRow?: boolean;
  needsNoReason?: boolean;
  /** What it will do, in a sentence or two. */
  effect: string;
  path: string;
  /** The request's fields, besides the author and the reason. */
  body?(fields: FormData): object;
  children?: ComponentChildren;
}

export function OperatorAction({ effect, path, body, needsNoReason, children, ...button }: Props): VNode {
  const { server } = useDesk();
  return (
    <Action
      {...button}
      onSubmit={(fields) => server.post(path, { ...authorAndReason(fields), ...body?.(fields) })}
    >
      <p class="quiet">{effect}</p>
      {children}
      <OperatorFields needsNoReason={needsNoReason} />
    </Action>
  );
}

export interface PlaceProps {
  area: string;
  courier: string;
  isInRow?: boolean;
}

function onPlace(
  { area, courier, isInRow }: PlaceProps,
  verb: string,
  more?: Props["body"],
): Omit<Props, "action" | "effect"> {
  const body = (fields: FormData): object => ({ courier_id: courier, ...more?.(fields) });
  return { on: courier, isInRow, path: url`v1/pickup-areas/${area}/${verb}`, body };
}

export function Move({
  position,
  isOnWaitlist,
  ...place
}: PlaceProps & { position: number; isOnWaitlist: boolean }): VNode {
  const effect = isOnWaitlist
    ? "They move within the waitlist, and pass nobody in the queue."
    : "Those in between shift by one place.";
  return (
    <OperatorAction
      action="Move"
      effect={effect}
      {...onPlace(place, "move", (fields) => ({ position: Number(fields.get("position")) }))}
    >
      <Field label={isOnWaitlist ? "To position on the waitlist" : "To position"}>
        <input name="position" type="number" min="1" required placeholder={`now ${position}`} />
      </Field>
    </OperatorAction>
  );
}

export function Remove(place: PlaceProps): VNode {
  const effect =
    "They lose their place, and can join again at the back once they have been outside the area.";
  return <OperatorAction action="Remove" effect={effect} {...onPlace(place, "remove")} />;
}

export function Reinstate(place: PlaceProps): VNode {
  const effect = `They get back the last place that they lost in ${place.area}, by the time at which they had joined.`;
  return <OperatorAction action="Reinstate" effect={effect} {...onPlace(place, "reinstate")} />;
}

export function RevokePass(place: PlaceProps): VNode {
  return (
    <OperatorAction
      action="Revoke the pass"
      effect={`They will join ${place.area} at the back, as others do.`}
      {...onPlace(place, "revoke-pass")}
      on={`of ${place.courier}`}
    />
  );
}
