import { readdirSync, readFileSync } from "node:fs";
import Sqlite from "better-sqlite3";
import { resolveConfig } from "../../src/config/runner-config.js";
import { computeRevision } from "../../src/extensions/revisions.js";
import { startHermeticDriver } from "../../src/testing/hermetic-driver.js";
import { afterThisTest, Hopeless, startTestStack, waitFor, writeFiles } from "../support/index.js";

/** A package whose tools are the functions that its source exports. */
export function extension(source: string, manifest = {}, files = {}) {
  const names = [...source.matchAll(/export (?:async function|const) ([a-z_]+)\b/g)].map(([, name]) => name);
  const content = {
    manifest: { id: "text.tools", tools: names.map((name) => ({ name, description: `Does ${name}.` })), ...manifest },
    files: { "index.js": source, ...files },
  };
  const [id, revision] = [content.manifest.id, computeRevision(content)];
  return {
    ...{ id, revision, content },
    define: { name: "define_extension", args: content },
    test: { name: "test_extension", args: { id, revision } },
    activate: manage("activate", { id, revision }),
  };
}

export const saying = (word: string, manifest = {}) => extension(`export const say = () => "${word}";\n`, manifest);
export const manage = (action: string, more = {}) => ({
  name: "manage_extension",
  args: { action, id: "text.tools", ...more },
});
export const call = (name: string, args = {}) => ({ name, args });
export const sh = (command: string) => call("execute", { command });

/** A model that makes the calls that a task lists, a step each; a list in that list is one step of several calls. */
export function puppet() {
  const plans = [];
  return {
    task: (...steps) => `Task ${plans.push(steps) - 1}`,
    script({ messages }) {
      const start = messages.findLastIndex(({ role, text }) => role === "user" && /Task \d+/.test(text));
      const step = messages.slice(start).filter(({ role }) => role === "assistant").length;
      const calls = plans[Number(/Task (\d+)/.exec(messages[start].text)[1])][step];
      return calls ? { calls: [calls].flat() } : "Done.";
    },
  };
}

export const outputsOf = (execution) => execution.tool_calls.map(({ output }) => output);
export const statusesOf = (execution) => execution.tool_calls.map(({ status }) => status);
export const shownIn = ({ exhibits }) => exhibits.map(({ title, text }) => `${title}\n${text}`).join("\n");

export const databaseOf = (home: string) => resolveConfig({ home }).databaseUrl.replace("sqlite:", "");

export function query(home: string, sql: string) {
  const database = new Sqlite(databaseOf(home), { timeout: 30_000 });
  try {
    database.pragma("foreign_keys = on");
    const statement = database.prepare(sql);
    return statement.reader ? statement.pluck().all() : void statement.run();
  } finally {
    database.close();
  }
}

export const FREELY = { policy: { allow: ["extension:*"] } };

/** One session of an agent that has extensions, without Temporal. */
export async function startSession(agent = {}, { files = {}, homeFiles = {} } = {}) {
  const { task, script } = puppet();
  const driver = await startHermeticDriver({ script, files, agent: { extensions: true, ...agent } });
  afterThisTest(() => driver.close());
  writeFiles(driver.home, homeFiles);
  let sessionId: string | undefined;

  /** Runs until something is held. */
  async function begin(...steps) {
    const execution = await driver.run({ message: task(...steps), session_id: sessionId });
    sessionId = execution.session_id;
    return execution;
  }
  async function answer(execution, decision = "approve") {
    for (const offer of execution.pending_approvals) await driver.decide(offer, decision);
    return driver.turn(execution.id);
  }
  async function finish(begun) {
    let execution = begun;
    while (execution.pending_approvals.length > 0) execution = await answer(execution);
    return execution;
  }
  return {
    ...{ driver, task, begin, answer, finish },
    /** Runs to the end, approving whatever is held. */
    work: async (...steps) => finish(await begin(...steps)),
    query: (sql: string) => query(driver.home, sql),
    toolsOnOffer: () => driver.model.requests.at(-1).tools,
  };
}

export type Stack = Awaited<ReturnType<typeof startStack>>;

/** A whole stack whose model is a puppet. */
export async function startStack(options = {}) {
  const { task, script } = puppet();
  const stack = await startTestStack({ script, ...options });
  /** Approves whatever is held, until `isReached` holds or the execution completes. */
  const approveUntil = (id: string, isReached = (execution) => execution.phase === "COMPLETED") =>
    waitFor("the execution to get there", async () => {
      const execution = await stack.client.executions.get(id);
      if (isReached(execution)) return execution;
      if (execution.ended_at) throw new Hopeless(JSON.stringify(execution));
      for (const offer of execution.pending_approvals) await stack.decide(offer);
    });
  const begin = (request, ...steps) => stack.submit(task(...steps), request);
  const work = async (request, ...steps) => approveUntil((await begin(request, ...steps)).id);
  return { ...stack, task, begin, work, approveUntil };
}

/** The pids of the extension processes of a home, with their sandboxes and watchers. */
export function processesOf(home: string): string[] {
  return readdirSync("/proc").filter((pid) => {
    try {
      const command = readFileSync(`/proc/${pid}/cmdline`, "utf8");
      return command.includes(home) && command.includes("host.mjs");
    } catch {
      return false;
    }
  });
}
