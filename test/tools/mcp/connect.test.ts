// biome-ignore-all lint/suspicious/noTemplateCurlyInString: references in MCP definitions are written this way.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { text as textOf } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { getRequestListener } from "@hono/node-server";
import { createMcpHandler } from "@modelcontextprotocol/server";
import { build } from "esbuild";
import { describe, expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../../src/config/dist.js";
import { connectMcpTools } from "../../../src/tools/mcp/connect.js";
import { formatToolName } from "../../../src/tools/mcp/tool.js";
import { startProcess, tempDir, testPort, waitFor } from "../../support/index.js";
import { createContext } from "./fixtures/context.js";
import { modernServer } from "./fixtures/modern-server.mjs";

const fixture = (name) => fileURLToPath(new URL(`fixtures/${name}`, import.meta.url));
const reference = (name) =>
  createRequire(import.meta.url).resolve(`@modelcontextprotocol/server-${name}/dist/index.js`);
const node = (...args) => ({ command: process.execPath, args });
const faulty = (...flags) => node(fixture("faulty-server.mjs"), ...flags);

function scopeOf(mcp_servers, { secrets = {}, grants = {} } = {}) {
  const environment = { PATH: process.env.PATH, REGION: "north" };
  const place = { home: tempDir(), workspaceDir: tempDir(), sessionId: "ses_1" };
  return { ...place, agent: { mcp_servers, secrets: grants }, environment, secrets, masked: secrets };
}

async function connect(...args) {
  const scope = scopeOf(...args);
  const parts = await createContext(scope);
  const connected = await connectMcpTools(scope, parts);
  onTestFinished(async () => {
    await connected.close();
    await parts.store.close();
  });
  const tool = (name) => connected.tools().find((each) => each.name === name);
  const call = (name, args = {}, signal = new AbortController().signal) =>
    tool(name).run({ args: tool(name).parse(args) }, { signal });
  return { ...connected, tools: connected.tools(), scope, tool, call };
}

/** Answers with `refusal.status`, while that is set, and the 2025 handshake with `refusal.handshake`. */
async function serveModern(refusal = {}) {
  const mcp = createMcpHandler(modernServer, { legacy: "reject" });
  async function answer(request) {
    if (refusal.status) return new Response("No.", refusal);
    const { id, method } = request.method === "POST" ? await request.clone().json() : {};
    if (method !== "initialize" || !refusal.handshake) return mcp.fetch(request);
    const { code, status } = refusal.handshake;
    return Response.json({ jsonrpc: "2.0", id, error: { code, message: "No." } }, { status });
  }
  const server = createServer(getRequestListener(answer, { overrideGlobalObjects: false })).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}/mcp` };
}

const logged = ({ workspaceDir }, kind) =>
  [...readFileSync(join(workspaceDir, "calls.log"), "utf8").matchAll(new RegExp(`^${kind} (.*)`, "gm"))].map(
    (it) => it[1],
  );

function isAlive(pid) {
  try {
    return !execFileSync("ps", ["-o", "stat=", "-p", pid], { encoding: "utf8" }).trim().startsWith("Z");
  } catch (error) {
    if (error.status === 1) return false;
    throw error;
  }
}

describe("the reference servers", () => {
  test("read and write files over stdio, with arguments checked first", async () => {
    const { call, tool, scope, warnings } = await connect({
      files: node(reference("filesystem"), "${workspaceFolder}"),
    });
    const path = join(scope.workspaceDir, "a.txt");
    expect(warnings).toEqual([]);
    await call("mcp__files__write_file", { path, content: "héllo" });
    expect(await call("mcp__files__read_text_file", { path })).toEqual({ kind: "finished", text: "héllo" });
    expect(await call("mcp__files__read_text_file", { path: `${path}x` })).toMatchObject({ failed: true });

    const write = tool("mcp__files__write_file");
    await expect(write.validate({ path })).rejects.toThrow("must have required property 'content'");
    expect(await write.effect({})).toEqual({ kind: "mcp", server: "files", tool: "write_file" });
    expect(await write.recover()).toMatchObject({ kind: "unknown" });
  });

  test("get a clean environment and only their own secrets, and can return images", async () => {
    const env = { AUTH: "Bearer ${env:MINE}", KEY: "${input:mine}", PLACE: "${REGION}-${ZONE:-a}" };
    const { call } = await connect(
      { all: { ...node(reference("everything")), env } },
      {
        secrets: { MINE: "one-secret", OTHER: "two-secret" },
        grants: { MINE: { servers: ["all"] }, OTHER: { servers: ["b"] } },
      },
    );
    const { PATH: _path, PWD: _pwd, SHLVL: _level, ...seen } = JSON.parse((await call("mcp__all__get-env")).text);
    expect(seen).toEqual({
      REGION: "north",
      MINE: "one-secret",
      AUTH: "Bearer one-secret",
      KEY: "one-secret",
      PLACE: "north-a",
    });
    expect((await call("mcp__all__get-tiny-image")).media).toMatchObject([{ mediaType: "image/png" }]);
  });

  test("answer over streamable HTTP, and one that dies in mid-call gives an error", async () => {
    const port = await testPort();
    const server = startProcess(
      process.execPath,
      ["--import", fixture("loopback-only.mjs"), reference("everything"), "streamableHttp"],
      { env: { PORT: `${port}` } },
    );
    await server.waitForOutput("listening");
    const { call } = await connect({ all: { url: `http://127.0.0.1:${port}/mcp`, timeout_seconds: 3600 } });
    expect((await call("mcp__all__get-sum", { a: 2, b: 3 })).text).toContain("5");

    const posts = () => server.output.stdout.split("POST").length;
    await waitFor("the four requests so far to be logged", () => posts() === 5);
    const running = call("mcp__all__trigger-long-running-operation", { duration: 3600, steps: 1 });
    await waitFor("the call to arrive", () => posts() === 6);
    await server.kill();
    expect(await running).toMatchObject({ failed: true, text: expect.stringContaining("may have had its effect") });
  });
});

describe("a server that", () => {
  test("never answers a call meets its deadline, and the call is not repeated", async () => {
    const { call, scope } = await connect({ f: { ...faulty(), timeout_seconds: 0.2 } });
    const result = await call("mcp__f__hang");
    expect(result).toMatchObject({
      failed: true,
      text: expect.stringMatching(/within 0.2 s.*may have had its effect/),
    });
    await waitFor("the call to be logged", () => logged(scope, "call").length);
    expect(logged(scope, "call")).toEqual(["hang"]);
  });

  test.each([
    ["exit", "it exited with code 3, after printing: out of memory. It may have had its effect"],
    ["flood", "it sent a message of over 16 MiB. It may have had its effect"],
    ["chatter", "it sent over 50000 lines"],
  ])("fails in mid-call (%s) gives an error, and is started again only for the next call", async (name, text) => {
    const { call, scope } = await connect({ f: faulty() });
    expect(await call(`mcp__f__${name}`)).toMatchObject({ failed: true, text: expect.stringContaining(text) });
    const answers = await Promise.all([call("mcp__f__ping"), call(formatToolName("f", "odd name/1"))]);
    expect(answers.map(({ text }) => text)).toEqual(["ping", "odd name/1"]);
    expect(logged(scope, "call").sort()).toEqual([name, "odd name/1", "ping"]);
    expect(logged(scope, "start")).toHaveLength(2);
  });

  test("answers with data of any depth gives the model its upper levels", async () => {
    const { call } = await connect({ f: faulty() });
    expect((await call("mcp__f__deep")).text).toMatch(/^\{"a":\[+"\[left out: nested too deeply\]"\]+\}$/);
  });

  test("cannot be reached costs only its own tools, and the warning says why", async () => {
    const refusing = createServer(async (request, response) => {
      await textOf(request);
      response.writeHead(401).end(`bad ${request.headers.authorization}`);
    }).listen(0, "127.0.0.1");
    await once(refusing, "listening");
    onTestFinished(() => void refusing.close());

    const { tools, warnings } = await connect(
      {
        good: faulty(),
        absent: { command: "no-such-program" },
        mute: { ...faulty("--mute"), connect_timeout_seconds: 0.2 },
        off: { command: "no-such-program", disabled: true },
        refusing: { url: `http://127.0.0.1:${refusing.address().port}`, headers: { Authorization: "${TOKEN}" } },
        ungranted: { ...faulty(), env: { A: "${TOKEN}" } },
      },
      { secrets: { TOKEN: "one-secret" }, grants: { TOKEN: { servers: ["refusing"] } } },
    );
    expect(tools).toHaveLength(7);
    expect(warnings.toSorted()).toEqual([
      expect.stringMatching(/"absent" is left out: it exited with code 127.*no-such-program/),
      expect.stringMatching(/"mute" is left out: it did not answer within 0.2 s/),
      expect.stringMatching(/"refusing" is left out: it answered HTTP 401.*bad \[masked:TOKEN\]/),
      expect.stringMatching(/"ungranted" is left out: it needs TOKEN; grant it/),
    ]);
  });

  test.each(["stdio", "HTTP"])("speaks only the 2026 protocol is reached over %s", async (transport) => {
    const server = transport === "stdio" ? node(fixture("modern-server.mjs"), "--stdio") : await serveModern();
    const { call, tool, warnings } = await connect({ m: server });
    expect(warnings).toEqual([]);
    expect(await call("mcp__m__open", { id: "a" })).toEqual({ kind: "finished", text: "Opened." });
    // Its schema has alternatives at the top, which no provider takes.
    const { inputSchema, validate } = tool("mcp__m__open");
    expect(inputSchema).toEqual({ type: "object", properties: { id: { type: "string" }, url: { type: "string" } } });
    await expect(validate({})).rejects.toThrow("must match a schema in anyOf");
  });

  test.each([
    ["stdio", -32601],
    ["stdio", -32602],
    [200, -32601],
    [404, -32601],
    [400, -32020],
  ])("answers the 2025 handshake (%s) with the error %i is reached all the same", async (status, code) => {
    const server =
      status === "stdio"
        ? node(fixture("modern-server.mjs"), `--refuse=${code}`)
        : await serveModern({ handshake: { status, code } });
    const { call, warnings } = await connect({ m: server });
    expect(warnings).toEqual([]);
    expect((await call("mcp__m__open", { id: "a" })).text).toBe("Opened.");
  });

  test.each([
    [404, "did not run the call"],
    [502, "may have had its effect"],
  ])("answers a call with HTTP %i gives an error that says it %s", async (status, text) => {
    const refusal = {};
    const { call } = await connect({ m: await serveModern(refusal) });
    refusal.status = status;
    expect(await call("mcp__m__open", { id: "a" })).toMatchObject({ text: expect.stringContaining(text) });
    delete refusal.status;
    expect((await call("mcp__m__open", { id: "a" })).text).toBe("Opened.");
  });

  test("ignores SIGTERM is still ended with the turn, and so is its child", async () => {
    const { call, close, scope } = await connect({ f: faulty("--stubborn") });
    const turn = new AbortController();
    const running = call("mcp__f__hang", {}, turn.signal);
    await waitFor("the call to arrive", () => logged(scope, "call").length);
    turn.abort(new Error("paused"));
    await expect(running).rejects.toThrow("paused");
    expect(logged(scope, "start").map(isAlive)).toEqual([true, true]);
    await close();
    await waitFor("both to end", () => !logged(scope, "start").some(isAlive));
  });

  test("ignores SIGTERM does not outlive a killed worker, nor does its child", async () => {
    const scope = scopeOf({ f: faulty("--stubborn") });
    const outfile = join(tempDir(), "worker.mjs");
    symlinkSync(packagePath("node_modules"), join(dirname(outfile), "node_modules"));
    await build({
      entryPoints: [fixture("worker.ts")],
      outfile,
      bundle: true,
      platform: "node",
      format: "esm",
      packages: "external",
    });
    const worker = startProcess(process.execPath, [outfile, JSON.stringify(scope)]);
    await worker.waitForOutput("connected to 7 tools");
    expect(logged(scope, "start").map(isAlive)).toEqual([true, true]);
    await worker.kill();
    await waitFor("both to end", () => !logged(scope, "start").some(isAlive));
  });
});

test("tool names suit every provider and never collide", () => {
  const long = "x".repeat(100);
  const pairs = [
    ["a", "b__c"],
    ["a__b", "c"],
    ["a_", "b"],
    ["a", "_b"],
    ["a", "b.c"],
    ["a", "b/c"],
    ["a", long],
    ["a", `${long}y`],
  ];
  const names = pairs.map(([server, tool]) => formatToolName(server, tool));
  expect(new Set(names).size).toBe(pairs.length);
  for (const name of names) expect(name).toMatch(/^[\w-]{1,64}$/);
});
