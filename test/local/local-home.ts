import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect } from "vitest";
import { readRecord, type StackRecord } from "../../src/local/records.js";
import { afterThisTest, killProcessesIn, processesIn, runCli, startCli, tempDir } from "../support/index.js";

/** A new home, and the built CLI aimed at it. Nothing is running yet. */
export function localHome(sharedEnv = {}) {
  const root = tempDir({ "tmp/.keep": "", "work/.keep": "" });
  const home = join(root, "home");
  const cwd = join(root, "work");
  const env = { HOLDFAST_HOME: home, TMPDIR: join(root, "tmp"), ...sharedEnv };
  afterThisTest(() => killProcessesIn(root));
  const cli = (args: string[], more = {}) => runCli(args, { cwd, env: { ...env, ...more } });
  async function json(args: string[], more = {}) {
    const { code, stdout, stderr } = await cli([...args, "--json"], more);
    expect(code, stderr).toBe(0);
    return JSON.parse(stdout);
  }
  return {
    ...{ root, home, cwd, env, cli, json },
    start: (args: string[], more = {}) => startCli(args, { cwd, env: { ...env, ...more } }),
    record: () => readRecord(home, "stack") as StackRecord,
    processes: () => processesIn(root),
  };
}

/** Another program on a port, which keeps every byte sent to it. Undefined if the port is already taken. */
export async function startStranger(port: number) {
  const received: string[] = [];
  const server = createServer((socket) => {
    socket.on("error", () => {});
    socket.once("data", (data) => {
      received.push(String(data));
      socket.end('HTTP/1.1 200 OK\r\ncontent-length: 15\r\n\r\n{"status":"ok"}');
    });
  });
  afterThisTest(() => void server.close());
  return once(server.listen(port, "127.0.0.1"), "listening").then(
    () => ({ received }),
    () => undefined,
  );
}

export function expectOneSentence({ code, stdout, stderr }, pattern: RegExp): void {
  expect(stderr).toMatch(/^holdfast: [^\n]+\.\n$/);
  expect(stderr).toMatch(pattern);
  expect(stdout).not.toContain("    at ");
  expect(code).toBeGreaterThan(0);
}
