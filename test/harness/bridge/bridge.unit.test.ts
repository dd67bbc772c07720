import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { expect, test } from "vitest";
import { serveTools } from "../../../src/harness/bridge/mcp-tools.js";
import { createUsageReader } from "../../../src/harness/bridge/model-relay.js";
import { createBridge } from "../../../src/harness/bridge/server.js";
import { afterThisTest } from "../../support/cleanup.js";
import { testPort } from "../../support/ports.js";
import { waitFor } from "../../support/wait-for.js";

const tools = [{ name: "execute", description: "Runs", inputSchema: { type: "object" } }];

function openBridge(endpoint?) {
  const bridge = createBridge(endpoint);
  afterThisTest(bridge.close);
  return bridge;
}

async function connect({ url, token }) {
  const client = new Client({ name: "engine", version: "1" });
  await client.connect(
    new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { authorization: `Bearer ${token}` } } }),
  );
  afterThisTest(() => client.close());
  return client;
}

test("a token reaches its own turn alone, and nothing once that turn is over", async () => {
  const endpoint = `http://127.0.0.1:${await testPort()}/tools`;
  const bridge = openBridge(endpoint);
  const [first, second] = await Promise.all(
    ["first", "second"].map((text) => serveTools(bridge, { tools, call: async () => ({ text, isError: false }) })),
  );
  expect([first.url, second.url]).toEqual([endpoint, endpoint]);
  expect((await (await connect(second)).callTool({ name: "execute" })).content).toEqual([
    { type: "text", text: "second" },
  ]);

  first.close();
  const statusWith = async (headers) => (await fetch(endpoint, { method: "POST", headers })).status;
  expect(await statusWith({})).toBe(401);
  expect(await statusWith({ authorization: `Bearer ${first.token}` })).toBe(401);
  expect(await statusWith({ authorization: `Bearer ${second.token}`, origin: "http://localhost" })).toBe(403);
});

test("a long call sends progress until it ends", async () => {
  let notices = 0;
  const call = () => waitFor("progress", () => notices >= 3).then(() => ({ text: "late", isError: false }));
  const client = await connect(await serveTools(openBridge(), { tools, call, progressEveryMs: 20 }));
  const { content } = await client.callTool({ name: "execute" }, { onprogress: () => notices++ });
  expect(content).toEqual([{ type: "text", text: "late" }]);
});

test("a call knows when its engine has hung up", async () => {
  const calls = [];
  const client = await connect(
    await serveTools(openBridge(), { tools, call: (call) => new Promise(() => calls.push(call)) }),
  );
  client.callTool({ name: "execute" }).catch(() => {});
  const { isListening } = await waitFor("the call", () => calls[0]);
  expect(isListening()).toBe(true);
  await client.close();
  await waitFor("the hang-up to be noticed", () => !isListening());
});

test("the bridge listens only on loopback, and says so when its port is taken", async () => {
  for (const endpoint of ["http://0.0.0.0:1", "http://127.0.0.1.example.com", "https://localhost:1"]) {
    expect(() => createBridge(endpoint)).toThrow("loopback");
  }
  const { url } = await serveTools(openBridge(), { tools });
  await expect(serveTools(openBridge(url), { tools })).rejects.toMatchObject({ code: "port_in_use" });
});

test.each([
  [
    "Anthropic Messages",
    [
      {
        message: {
          usage: { input_tokens: 65, cache_read_input_tokens: 30, cache_creation_input_tokens: 5, output_tokens: 1 },
        },
      },
      { usage: { output_tokens: 20 } },
    ],
  ],
  [
    "Chat Completions",
    [
      { usage: null },
      {
        usage: {
          prompt_tokens: 100,
          completion_tokens: 20,
          prompt_tokens_details: { cached_tokens: 30, cache_write_tokens: 5 },
        },
      },
    ],
  ],
  [
    "Responses",
    [
      {
        response: {
          usage: {
            input_tokens: 100,
            output_tokens: 20,
            input_tokens_details: { cached_tokens: 30, cache_write_tokens: 5 },
          },
        },
      },
    ],
  ],
])("usage is read from a stream of %s, however it is cut", (_protocol, events) => {
  const reader = createUsageReader(true);
  const stream = `${events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("")}data: [DONE]\n\n`;
  for (const byte of Buffer.from(stream)) reader.read(Uint8Array.of(byte));
  expect(reader.total()).toEqual({ inputTokens: 100, outputTokens: 20, cacheReadTokens: 30, cacheWriteTokens: 5 });
});
