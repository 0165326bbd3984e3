// An OpenID provider on a free loopback port. It prints its URL, and then answers each line of JSON
// that it is given with one of its own.

import { createInterface } from "node:readline";
import { OAuth2Server } from "oauth2-mock-server";

const server = new OAuth2Server();
await server.start(0, "127.0.0.1");
const { port } = server.address();
const url = `http://127.0.0.1:${port}`;
server.issuer.url = url;
console.log(JSON.stringify(url));

const actions = {
  add_key: async (algorithm) => (await server.issuer.keys.generate(algorithm)).kid,
  replace_key: async (kid) => (await server.issuer.keys.generate("RS256", { kid })).kid,
  sign: ({ kid, claims }) =>
    server.issuer.buildToken({ kid, scopesOrTransform: (_, payload) => Object.assign(payload, claims) }),
  stop: () => server.stop(),
  start: async () => {
    await server.start(port, "127.0.0.1");
    server.issuer.url = url;
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [action, argument] = JSON.parse(line);
  console.log(JSON.stringify((await actions[action](argument)) ?? null));
}
process.exit();
