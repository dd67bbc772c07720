// The program in which extension code runs. It does one job and is then killed.
import { readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { Script } from "node:vm";
import { CHANNEL_FD, type Job, type Message, type Reply, type Result, type WorkspaceRequest } from "./protocol.js";

type Exports = Record<string, unknown>;

const waiting = new Map<number, (reply: Reply) => void>();
let lastId = 0;

function send(message: Message): void {
  const bytes = Buffer.from(`${JSON.stringify(message)}\n`);
  for (let sent = 0; sent < bytes.length; ) sent += writeSync(CHANNEL_FD, bytes, sent);
}

/** Listening only while a reply is due lets Node notice a promise that can never settle. */
const listenIfNeeded = (): void => void (waiting.size > 0 ? process.stdin.ref() : process.stdin.unref());

async function requestWorkspace(request: WorkspaceRequest): Promise<unknown> {
  if (Object.values(request).some((value) => typeof value !== "string")) {
    throw new TypeError(`workspace.${request.method} takes strings.`);
  }
  const id = ++lastId;
  const { value, error } = await new Promise<Reply>((resolve) => {
    waiting.set(id, resolve);
    listenIfNeeded();
    send({ kind: "request", id, request });
  });
  if (error !== undefined) throw new Error(error);
  return value;
}

const workspace = {
  read: (path: string) => requestWorkspace({ method: "read", path }),
  list: (path = ".") => requestWorkspace({ method: "list", path }),
  write: (path: string, text: string) => requestWorkspace({ method: "write", path, text }),
};

/** Keeps the frames that lie in the package, under the names that their author knows. */
function formatError(error: unknown, { packageDir }: Job): string {
  if (!(error instanceof Error)) return String(error);
  const root = `${pathToFileURL(packageDir).href}/`;
  const lines = (error.stack ?? error.message)
    .split("\n")
    .filter((line) => !/^\s+at /.test(line) || line.includes(root));
  const advice =
    "code" in error && error.code === "ERR_ACCESS_DENIED"
      ? ["An extension can read its package, write in its current directory and use context.workspace; no more."]
      : [];
  return [...lines, ...advice].join("\n").replaceAll(root, "").replaceAll(`${packageDir}/`, "");
}

/** Node keeps the place of a module's syntax error out of its stack, until the error passes through a script. */
function throwWithPlace(error: unknown): never {
  if (error instanceof SyntaxError) new Script("throw error").runInNewContext({ error }, { displayErrors: true });
  throw error;
}

async function runJob(job: Job): Promise<Result> {
  const load = (path: string): Promise<Exports> =>
    import(pathToFileURL(join(job.packageDir, path)).href).catch(throwWithPlace);
  const context = { config: job.config, workspace };
  const entry = job.entry === null ? {} : await load(job.entry);
  const requireTool = (name: string) => {
    const tool = entry[name];
    if (typeof tool !== "function") throw new Error(`${job.entry} must export a function named ${name}.`);
    return tool;
  };
  const call = async (name: string, input: unknown = {}): Promise<unknown> => requireTool(name)(input, context);

  if (job.kind === "call") {
    const value = await call(job.tool, job.input);
    return { failed: false, text: typeof value === "string" ? value : (JSON.stringify(value) ?? "") };
  }
  if (job.kind === "health") {
    for (const name of job.tools) requireTool(name);
    // Compiled to find syntax errors, and not run.
    for (const filename of job.panels) new Script(readFileSync(join(job.packageDir, filename), "utf8"), { filename });
    if (typeof entry.healthCheck === "function") await entry.healthCheck(context);
    return { failed: false, text: "" };
  }

  const lines: string[] = [];
  let failures = 0;
  for (const file of job.files) {
    const tests = Object.entries(await load(file)).filter(([, test]) => typeof test === "function");
    if (tests.length === 0)
      throw new Error(`${file} exports no function; export one for each test, and do not use node:test.`);
    for (const [name, test] of tests as [string, (context: object) => unknown][]) {
      try {
        await test({ ...context, call });
        lines.push(`PASS ${file}: ${name}`);
      } catch (error) {
        failures++;
        lines.push(`FAIL ${file}: ${name}\n${formatError(error, job)}`);
      }
    }
  }
  return {
    failed: failures > 0,
    text: [...lines, `${lines.length - failures} passed, ${failures} failed.`].join("\n"),
  };
}

async function main(job: Job): Promise<void> {
  process.chdir(job.scratchDir);
  Object.assign(process.env, { HOME: job.scratchDir, TMPDIR: job.scratchDir });
  const result = await runJob(job).catch((error: unknown) => ({ failed: true, text: formatError(error, job) }));
  // The worker kills this process as soon as it has the result.
  for (const stream of [process.stdout, process.stderr]) await new Promise((flushed) => stream.write("", flushed));
  send({ kind: "result", ...result });
}

const lines = createInterface({ input: process.stdin });
lines.once("line", (first) => {
  lines.on("line", (line) => {
    const reply: Reply = JSON.parse(line);
    waiting.get(reply.id)?.(reply);
    waiting.delete(reply.id);
    listenIfNeeded();
  });
  listenIfNeeded();
  void main(JSON.parse(first));
});
