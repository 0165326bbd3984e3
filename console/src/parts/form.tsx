import { createContext, type ComponentChildren, type VNode } from "preact";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useDesk } from "../context";

/** A failure that is about one field of a form. */
export class FieldFault extends Error {
  constructor(
    readonly field: string,
    message: string,
  ) {
    super(message);
  }
}

/** Something that the user must know before going on. Submitting the same again overrules it. */
export class Objection extends Error {}

const FailureContext = createContext<Error | null>(null);

interface FormProps {
  /** The words on its button. */
  action: string;
  /** A failure is shown, and all that was typed stays. */
  onSubmit(fields: FormData): Promise<unknown>;
  /** It cannot be called during a submission, whose outcome would then be hidden. */
  onCancel?(): void;
  children: ComponentChildren;
}

export function Form({ action, onSubmit, onCancel, children }: FormProps): VNode {
  const [failure, setFailure] = useState<Error | null>(null);
  const [isBusy, setBusy] = useState(false);
  const submit = async (event: SubmitEvent): Promise<void> => {
    event.preventDefault();
    if (isBusy) return;
    setBusy(true);
    setFailure(null);
    await onSubmit(new FormData(event.currentTarget as HTMLFormElement)).catch(setFailure);
    setBusy(false);
  };
  return (
    <form class="form" onSubmit={submit} aria-busy={isBusy}>
      <FailureContext.Provider value={failure}>{children}</FailureContext.Provider>
      <div class="form-end">
        {failure && !(failure instanceof FieldFault) && (
          <p role="alert" class={`notice ${failure instanceof Objection ? "" : "bad"}`}>
            {failure.message}
          </p>
        )}
        <div class="buttons">
          <button class="primary" aria-disabled={isBusy}>
            {failure instanceof Objection ? `${action} anyway` : action}
          </button>
          {onCancel && (
            <button type="button" aria-disabled={isBusy} onClick={() => isBusy || onCancel()}>
              Close
            </button>
          )}
        </div>
      </div>
    </form>
  );
}

/** Returns a check that objects once to each `subject`, if there is anything to say. */
export function objectOnce(): (subject: string, objections: (string | false | undefined)[]) => void {
  let overruled: string | undefined;
  return (subject, objections) => {
    const message = objections.filter(Boolean).join(" ");
    if (!message || subject === overruled) return;
    overruled = subject;
    throw new Objection(message);
  };
}

/** Its child is an input or a select with a name. */
export function Field({ label, children }: { label: string; children: VNode<{ name?: string }> }): VNode {
  const failure = useContext(FailureContext);
  const fault = failure instanceof FieldFault && failure.field === children.props.name ? failure : null;
  const element = useRef<HTMLLabelElement>(null);
  useLayoutEffect(() => {
    const control = element.current!.control!;
    control.ariaInvalid = fault && "true";
    if (fault) control.focus();
  }, [fault]);
  return (
    <div>
      <label ref={element} class="field">
        <span>{label}</span>
        {children}
      </label>
      {fault && (
        <small role="alert" class="fault">
          {label}: {fault.message}
        </small>
      )}
    </div>
  );
}

export function Check({ name, children }: { name: string; children: ComponentChildren }): VNode {
  return (
    <label class="check">
      <input type="checkbox" name={name} /> {children}
    </label>
  );
}

export function typed(fields: FormData, name: string): string {
  return String(fields.get(name) ?? "").trim();
}

export interface Question extends Omit<FormProps, "onCancel"> {
  title: string;
}

/** A form in front of the page. It closes once it has been submitted with success. */
export function Dialog({
  title,
  action,
  onSubmit,
  onClose,
  children,
}: Question & { onClose(): void }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    dialog.current?.showModal();
    const holdEscape = (event: KeyboardEvent): void => {
      if (event.key === "Escape" && dialog.current?.querySelector("[aria-busy=true]")) event.preventDefault();
    };
    addEventListener("keydown", holdEscape, true);
    return () => removeEventListener("keydown", holdEscape, true);
  }, []);
  const close = (): void => dialog.current?.close();
  return (
    <dialog ref={dialog} onClose={onClose} aria-label={title}>
      <h2>{title}</h2>
      <Form action={action} onSubmit={(fields) => onSubmit(fields).then(close)} onCancel={close}>
        {children}
      </Form>
    </dialog>
  );
}

interface ActionProps extends Omit<Question, "title" | "onSubmit"> {
  /** What it acts on. With the action's words, it is the dialog's title. */
  on: string;
  /** One in a row of a table is small, and a screen reader hears what it acts on. */
  isInRow?: boolean;
  /** It is called once for each opening, and returns what submits that dialog. */
  prepare?(): Question["onSubmit"];
  onSubmit?: Question["onSubmit"];
}

/** A button that does nothing before it has been confirmed in a dialog. */
export function Action({ action, on, isInRow, prepare, onSubmit, children }: ActionProps): VNode {
  const { ask } = useDesk();
  const title = `${action} ${on}`;
  const open = (): void => ask({ title, action, children, onSubmit: prepare?.() ?? onSubmit! });
  return (
    <button class={isInRow ? "small" : ""} aria-label={isInRow ? title : undefined} onClick={open}>
      {action}
    </button>
  );
}
