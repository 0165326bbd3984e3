import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { Field, Form } from "./form";

/** It is kept for as long as the tab is open, and goes into no address. */
export function useToken(name: string): [string | null, (token: string | null) => void] {
  const key = `hexrank.token.${name}`;
  const [token, setToken] = useState(sessionStorage.getItem(key));
  const keep = (token: string | null): void => {
    if (token) sessionStorage.setItem(key, token);
    else sessionStorage.removeItem(key);
    setToken(token);
  };
  return [token, keep];
}

interface Props {
  title: string;
  refusal: string | null;
  onToken(token: string): void;
  children: ComponentChildren;
}

export function SignIn({ title, refusal, onToken, children }: Props): VNode {
  const submit = async (fields: FormData): Promise<void> => {
    const token = String(fields.get("token")).trim();
    if (!/^[!-~]+$/.test(token)) throw new Error("A token has no spaces, and only ASCII characters.");
    onToken(token);
  };
  return (
    <section class="sign-in">
      <h1>{title}</h1>
      <p class="quiet">{children}</p>
      <Form action="Sign in" onSubmit={submit}>
        <Field label="Token">
          <input name="token" type="password" required autocomplete="off" />
        </Field>
        {refusal && (
          <p role="alert" class="notice bad">
            {refusal}
          </p>
        )}
      </Form>
    </section>
  );
}
