import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

interface FormProps {
  /** The words on its button. */
  action: string;
  /** A failure is shown, and all that was typed stays. */
  onSubmit(fields: FormData): Promise<void>;
  onCancel?(): void;
  children: ComponentChildren;
}

export function Form({ action, onSubmit, onCancel, children }: FormProps): VNode {
  const [failure, setFailure] = useState<string | null>(null);
  const [isBusy, setBusy] = useState(false);
  const submit = async (event: SubmitEvent): Promise<void> => {
    event.preventDefault();
    if (isBusy) return;
    setBusy(true);
    setFailure(null);
    const fields = new FormData(event.currentTarget as HTMLFormElement);
    await onSubmit(fields).catch((error: Error) => setFailure(error.message));
    setBusy(false);
  };
  return (
    <form class="form" onSubmit={submit}>
      {children}
      <div class="form-end">
        {failure && (
          <p role="alert" class="notice bad">
            {failure}
          </p>
        )}
        <div class="buttons">
          <button class="primary" aria-busy={isBusy}>
            {action}
          </button>
          {onCancel && (
            <button type="button" onClick={onCancel}>
              Cancel
            </button>
          )}
        </div>
      </div>
    </form>
  );
}

export function Field({ label, children }: { label: string; children: ComponentChildren }): VNode {
  return (
    <label class="field">
      <span>{label}</span>
      {children}
    </label>
  );
}

interface DialogProps extends Omit<FormProps, "onCancel"> {
  title: string;
  onClose(): void;
}

/** A form in front of the page. It closes once it has been submitted with success. */
export function Dialog({ title, action, onSubmit, onClose, children }: DialogProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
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
