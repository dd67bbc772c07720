import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { relayModel } from "../../src/harness/bridge/model-relay.js";
import { createBridge } from "../../src/harness/bridge/server.js";
import { findHttpProxy, resolveEndpoint } from "../../src/models/endpoint.js";
import { BUILT_IN_PRICES, rig } from "./rig.js";

const realFetch = fetch;

/** A model whose name only the proxy can resolve. */
async function behindProxy(protocol, credentials) {
  const asked = [];
  const sockets = [];
  const proxy = createServer().on("connect", ({ url, headers }, socket) => {
    asked.push(url);
    sockets.push(socket.on("error", () => {}));
    if (headers["proxy-authorization"] !== `Basic ${btoa("ci:right")}`) return socket.end("HTTP/1.1 407 No\r\n\r\n");
    const upstream = connect(Number(new URL(made.server.url).port), "127.0.0.1").on("error", () => {});
    sockets.push(upstream);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(upstream).pipe(socket);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const address =
    protocol === "anthropic"
      ? { ANTHROPIC_BASE_URL: "http://model.test" }
      : { OPENAI_BASE_URL: "http://model.test/v1" };
  const HTTP_PROXY = `http://${credentials}@127.0.0.1:${proxy.address().port}`;
  const made = await rig(protocol, ["Hello."], { providers: { ...address, HTTP_PROXY } });
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    proxy.close();
  });
  return { model: made.model, asked, providers: { ...made.server.environment("openai"), ...address, HTTP_PROXY } };
}

test.each(["anthropic", "openai-chat"])("%s: a request goes through the proxy that the user set", async (protocol) => {
  const { model, asked } = await behindProxy(protocol, "ci:right");
  expect((await model.ask("Hi")).text).toBe("Hello.");
  expect(asked).toEqual(["model.test:80"]);
});

test("the relay of an ACP agent goes through the proxy too", async () => {
  const { asked, providers } = await behindProxy("openai-chat", "ci:right");
  const bridge = createBridge();
  onTestFinished(bridge.close);
  const relay = await relayModel(bridge, {
    turn: { recordUsage: async () => {} },
    exchange: { signal: new AbortController().signal, touch() {} },
    endpoint: resolveEndpoint({ provider: "openai", name: "m" }, { providers }),
    prices: BUILT_IN_PRICES,
    inspect() {},
  });
  const reply = await realFetch(`${relay.url}/chat/completions`, {
    method: "POST",
    headers: { "x-api-key": relay.token },
    body: JSON.stringify({ model: "m", messages: [{ role: "user", content: "Hi" }] }),
  });
  expect([(await reply.json()).choices[0].message.content, asked]).toEqual(["Hello.", ["model.test:80"]]);
});

test("a proxy that refuses fails the request at once, and its password is not repeated", async () => {
  const { model, asked } = await behindProxy("openai-chat", "ci:mistyped");
  const { message } = await model.ask("Hi").catch((error) => error);
  expect(message).toMatch(/answered 407 .* check HTTP_PROXY/);
  expect(message).not.toContain("mistyped");
  expect(asked).toHaveLength(1);
});

test.each([
  ["https://api.model.test", {}, "http://proxy.test:3128"],
  ["https://api.model.test", { https_proxy: "http://lower.test" }, "http://lower.test"],
  ["https://api.model.test", { NO_PROXY: "del.test,model.test:8443," }, "http://proxy.test:3128"],
  ["https://api.model.test", { NO_PROXY: "other.test, Model.test" }, undefined],
  ["https://api.model.test", { no_proxy: ".model.test:443" }, undefined],
  ["https://api.model.test", { NO_PROXY: "*" }, undefined],
  ["http://api.model.test", {}, undefined],
  ["https://localhost:8443", {}, undefined],
  ["https://[::1]:8443", {}, undefined],
])("%s with %j is reached through %s", (address, more, expected) => {
  expect(findHttpProxy(address, { HTTPS_PROXY: "proxy.test:3128\r", ...more })?.url).toBe(expected);
});

test("a proxy of another kind is refused, not passed by", () => {
  expect(() => findHttpProxy("https://model.test", { HTTPS_PROXY: "socks5://proxy.test" })).toThrow(
    /^HTTPS_PROXY is not/,
  );
});
