// What an operator does to a queue. Each action is recorded with who did it and why.

import type { VNode } from "preact";
import type { Member } from "../api/state";
import { useDesk } from "../context";
import { words } from "../format";
import { Dialog, Field } from "../parts/form";

const AUTHOR = "hexrank.author";

const EFFECTS = {
  pause: "Nobody joins, expires or is reserved until it is resumed. Everybody keeps their place.",
  resume: "The queue runs again, and silence is counted from now.",
  move: "Those in between shift by one place.",
  remove: "They can join again, at the back, once they have been outside the area.",
};

export interface Intervention {
  verb: keyof typeof EFFECTS;
  member?: Member;
}

interface Props {
  /** The area's. */
  path: string;
  intervention: Intervention;
  onClose(): void;
}

export function OperatorDialog({ path, intervention: { verb, member }, onClose }: Props): VNode {
  const { server } = useDesk();
  const submit = async (fields: FormData): Promise<void> => {
    const [author, reason] = [String(fields.get("author")).trim(), fields.get("reason")];
    const position = verb === "move" ? Number(fields.get("position")) : undefined;
    await server.post(`${path}/${verb}`, { author, reason, position, courier_id: member?.courier_id });
    localStorage.setItem(AUTHOR, author);
  };
  return (
    <Dialog
      title={`${words(verb)} ${member?.courier_id ?? "the area"}`}
      action={words(verb)}
      onSubmit={submit}
      onClose={onClose}
    >
      <p class="quiet">{EFFECTS[verb]}</p>
      {verb === "move" && (
        <Field label="To position">
          <input name="position" type="number" min="1" required placeholder={`now ${member?.position}`} />
        </Field>
      )}
      <Field label="Reason">
        <input name="reason" required />
      </Field>
      <Field label="Your name">
        <input name="author" required defaultValue={localStorage.getItem(AUTHOR) ?? ""} />
      </Field>
    </Dialog>
  );
}
