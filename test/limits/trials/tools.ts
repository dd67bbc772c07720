// What a model gives to the file tools, web_fetch and MCP servers, and what those give back.
import { once } from "node:events";
import { mkdirSync, symlinkSync, truncateSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import { expect } from "vitest";
import { connectMcpTools } from "../../../src/tools/mcp/connect.js";
import { createWebFetch } from "../../../src/tools/web-fetch.js";
import { afterThisTest, tempDir } from "../../support/index.js";
import { toolRig } from "../../tools/files/rig.js";
import { createContext } from "../../tools/mcp/fixtures/context.js";
import { countFiller, countMatches, cut, filler, keyed, refused, type Trials, throwIf, times } from "../trial.js";

type Rig = ReturnType<typeof toolRig>;

const PNG = Buffer.from("89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c4890000000a49444154", "hex");
const { signal } = new AbortController();

const use = async (rig: Rig, name: string, args: object): Promise<string> =>
  (await (await rig.prepare(name, args)).run()).text;

/** The files are filled up with holes, which cost no disk. */
function rigWithSizes(sizes: Record<string, number>, start: string | Buffer = ""): Rig {
  const rig = toolRig(Object.fromEntries(Object.keys(sizes).map((path) => [path, start])));
  for (const [path, size] of Object.entries(sizes)) truncateSync(rig.at(path), size);
  return rig;
}

const requireUndoableDeletion = async (rig: Rig) =>
  throwIf((await rig.prepare("delete", { file_path: "old" })).effect.irreversible);

async function fetchFrom(answer: (response: ServerResponse, path: string) => unknown, path = "/") {
  const server = createServer((request, response) => answer(response, request.url)).listen(0, "127.0.0.1");
  await once(server, "listening");
  afterThisTest(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}${path}`;
  const { failed, text } = await createWebFetch().run({ args: { url } }, { signal });
  throwIf(failed && text);
  return text;
}

const fetchBody = (type: string, body: string) =>
  fetchFrom((response) => response.writeHead(200, { "content-type": type }).end(body));

/** Connects to a server with these tools. `onCall` is its code for a call, in which `answer` sends the content. */
async function connectServer({ tools = [{ name: "run" }], onCall = "" }) {
  const source = `const tools = ${JSON.stringify(tools)}.map((tool) => ({ ...tool, inputSchema: { type: "object" } }));
    require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
      const { id, method, params } = JSON.parse(line);
      const send = (result) => console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
      const answer = (...content) => send({ content });
      const serverInfo = { name: "sized", version: "1" };
      if (method === "initialize") send({ ...params, capabilities: { tools: {} }, serverInfo });
      if (method === "tools/list") send({ tools });
      if (method === "tools/call") { ${onCall} }
    });`;
  const server = { command: process.execPath, args: [`${tempDir({ "server.cjs": source })}/server.cjs`] };
  const place = { home: tempDir(), workspaceDir: tempDir(), sessionId: "ses_1" };
  const scope = { ...place, agent: { mcp_servers: { server } }, environment: {}, secrets: {}, masked: {} };
  const context = await createContext(scope);
  const connected = await connectMcpTools(scope, context);
  afterThisTest(() => connected.close().then(() => context.store.close()));
  return connected.tools();
}

async function callServer(onCall: string) {
  const result = await (await connectServer({ onCall }))[0].run({ args: {} }, { signal });
  throwIf(result.failed && result.text);
  return result;
}

export const TOOLS: Trials = {
  "files.fileBytes": refused(
    "use a command",
    async (size) => {
      // Short lines, and a text that is found everywhere, cost the most.
      const rig = size > 2 ** 26 ? rigWithSizes({ a: size }) : toolRig({ a: Buffer.alloc(size, "ab\r\n") });
      expect(await use(rig, "read_file", { file_path: "a" })).toContain(`has ${size / 4} lines`);
      await use(rig, "edit_file", { file_path: "a", old_string: "b", new_string: "c", replace_all: true });
      expect(await use(rig, "grep", { pattern: "ac", output_mode: "count" })).toBe(`a:${size / 4}`);
    },
    { far: 1000 },
  ),
  "files.defaultReadLines": cut(async (size) =>
    countFiller(await use(toolRig({ a: "Q\n".repeat(size) }), "read_file", { file_path: "a" })),
  ),
  "files.pathChars": refused("4096", (size) =>
    use(toolRig({ ab: "" }), "read_file", { file_path: `${".".padEnd(size - 2, "/")}ab` }),
  ),
  "files.links": refused(/links/, (size) => {
    const rig = toolRig({ 0: "text" });
    for (let link = 1; link <= size; link++) symlinkSync(String(link - 1), rig.at(String(link)));
    return use(rig, "read_file", { file_path: String(size) });
  }),
  "files.patternChars": refused("pattern", (size) => use(toolRig({ a: "" }), "glob", { pattern: filler(size) })),
  "files.searchTextChars": refused("pattern", async (size) =>
    expect(await use(toolRig({ a: filler(size) }), "grep", { pattern: filler(size) })).toContain("a:1:"),
  ),
  "files.lsEntries": cut(async (size) => countFiller(await use(toolRig(keyed(size, "", (it) => `Q${it}`)), "ls", {}))),
  "files.globPaths": cut(async (size) =>
    countFiller(await use(toolRig(keyed(size, "", (it) => `Q${it}`)), "glob", { pattern: "*" })),
  ),
  "files.defaultGrepResults": cut(
    async (size) => countFiller(await use(toolRig({ a: "Q\n".repeat(size) }), "grep", { pattern: "Q" })),
    // As many as the largest file that is searched can hold.
    { far: 32_000 },
  ),
  "files.grepLineChars": cut(
    async (size) => countFiller(await use(toolRig({ a: filler(size) }), "grep", { pattern: "Q" })),
    { far: 10_000 },
  ),
  "files.savedFiles": refused(
    "too much to save first",
    (size) => {
      const rig = toolRig();
      mkdirSync(rig.at("old"));
      for (let index = 0; index < size; index++) symlinkSync("a", rig.at(`old/${index}`));
      return requireUndoableDeletion(rig);
    },
    { far: 2 },
  ),
  "files.savedBytes": refused(
    "too much to save first",
    (size) => requireUndoableDeletion(rigWithSizes(keyed(size / 2 ** 22, 2 ** 22, (index) => `old/${index}`))),
    { margin: 2 ** 22 },
  ),
  "workspace.storedFileBytes": refused(
    "too large to keep a copy",
    (size) => requireUndoableDeletion(rigWithSizes({ "old/a": size })),
    { far: 1000 },
  ),
  "models.imageBytes": refused(
    "read a smaller copy",
    (size) => use(rigWithSizes({ a: size }, PNG), "read_file", { file_path: "a" }),
    {
      far: 8,
    },
  ),

  "webFetch.urlChars": refused("url", (size) =>
    createWebFetch().parse({ url: "https://a.example/".padEnd(size, "a") }),
  ),
  "webFetch.redirects": refused("redirects more than", (size) =>
    fetchFrom(
      (response, path) =>
        (path === "/0" ? response : response.writeHead(302, { location: path.slice(1) - 1 })).end("a"),
      `/${size}`,
    ),
  ),
  "webFetch.bodyBytes": cut(async (size) => countFiller(await fetchBody("text/plain", filler(size)))),
  "webFetch.htmlDepth": cut(async (size) => countFiller(await fetchBody("text/html", "<div>Q".repeat(size))), {
    margin: 2,
    far: 100,
  }),

  "mcp.tools": cut(async (size) => (await connectServer({ tools: times(size, (it) => ({ name: `t${it}` })) })).length),
  "mcp.descriptionChars": cut(async (size) =>
    countFiller((await connectServer({ tools: [{ name: "run", description: filler(size) }] }))[0].description),
  ),
  "mcp.images": cut(async (size) => {
    const image = { type: "image", mimeType: "image/png", data: PNG.toString("base64") };
    const { media, text } = await callServer(`answer(...Array(${size}).fill(${JSON.stringify(image)}))`);
    expect(countMatches(text, /left out/g)).toBe(size - media.length);
    return media.length;
  }),
  "mcp.messageBytes": refused(
    "a message of over 16 MiB",
    async (size) =>
      expect((await callServer(`answer({ type: "text", text: "Q".repeat(${size}) })`)).text).toHaveLength(size),
    { margin: 100, far: 4 },
  ),
  "mcp.outputLines": refused(
    "between two calls",
    (size) => callServer(`process.stdout.write("y\\n".repeat(${size})); answer()`),
    { margin: 10 },
  ),
  "mcp.outputBytes": refused(
    "between two calls",
    (size) =>
      callServer(`const line = "y".repeat(2 ** 20 - 1) + "\\n";
        const write = (left) => (left > 0 ? process.stdout.write(line, () => write(left - line.length)) : answer());
        write(${size});`),
    { margin: 2 ** 20, far: 100 },
  ),
};
