import { createContext, type VNode } from "preact";
import { useContext, useEffect, useMemo } from "preact/hooks";
import { Api, Problem } from "../api/http";
import { useDesk } from "../context";
import { clock } from "../format";
import { usePoll } from "../poll";
import { SignIn, useToken } from "./sign-in";

const OrdersContext = createContext<Api>(null!);

export function useOrders(): Api {
  return useContext(OrdersContext);
}

/** Shows its page once the order API has answered to an operator's token. */
export function WithOrders({ children }: { children: VNode }): VNode | null {
  const { session, setOrdersLost } = useDesk();
  const [ownToken, setToken] = useToken("orders");
  const token = ownToken ?? session.orders_token;
  const address = session.orders_url?.replace(/\/+$/, "") ?? `http://${location.hostname}:7442`;
  const orders = useMemo(() => new Api("The order API", `${address}/`, token), [address, token]);
  const { data, error } = usePoll(() => orders.text("metrics").then(Date.now), [orders], 2000);

  const isRefused = error instanceof Problem && [401, 403].includes(error.status);
  const isLost = error != null && !isRefused;
  useEffect(() => {
    setOrdersLost(isLost);
    return () => setOrdersLost(false);
  }, [isLost]);

  if (isRefused) {
    return (
      <SignIn title="Sign in to the order API" refusal={token && error.message} onToken={setToken}>
        It has tokens of its own. Make one with{" "}
        <code>hexrank orders token --role operator --subject NAME</code>
      </SignIn>
    );
  }
  if (data) {
    return (
      <OrdersContext.Provider key={token} value={orders}>
        {error && (
          <p role="alert" class="notice bad">
            Lost the order API. What you see is from {clock(data)}. Trying again…
          </p>
        )}
        <div key="pages" class={`pages ${error ? "stale" : ""}`}>
          {children}
        </div>
      </OrdersContext.Provider>
    );
  }
  return error ? (
    <section>
      <h1>No order API</h1>
      <p class="quiet">
        Nothing answers at {address}. Start it with <code>hexrank orders serve</code>, or set{" "}
        <code>console.orders_url</code> in the server's config.
        {location.protocol === "https:" && " A console on HTTPS can call only an order API on HTTPS."}
      </p>
    </section>
  ) : null;
}
