import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { createAcpAdapter } from "../../../src/harness/acp/index.js";
import { createCursorAdapter } from "../../../src/harness/cursor/index.js";
import type { HermeticOptions } from "../../../src/testing/index.js";
import { waitFor } from "../../support/wait-for.js";
import { drive } from "../../turn/driver.js";
import { standInSdk } from "../cursor/fixtures/sdk.mjs";
import { lastHeard, toolOf } from "./script.js";

export const SMALL_AGENT = {
  command: process.execPath,
  args: [fileURLToPath(new URL("../acp/fixtures/agent.mjs", import.meta.url))],
};
export const ACCEPTED = { accept: "only-permission-requests-are-gated" } as const;

/** Its output, `out-42`, appears nowhere in the command itself. */
export const COMMAND = "echo ran >> log; echo out-$((6*7))";
export const SLOW_COMMAND = "echo ran >> log; until [ -e release ]; do sleep 0.05; done; echo out-$((6*7))";
export const release = (d) => writeFileSync(join(d.workspace, "release"), "");

export const run = (request, command) => ({ name: toolOf(request, "execute"), args: { command } });

/** A model that asks for a command until it hears the output, and ends its turn when told to. */
export const wants = (command) => (request) => {
  if (lastHeard(request).includes("out-42")) return "Done.";
  if (/End your turn now/.test(request.results[0]?.text) && request.messages.at(-1).role === "tool") return "Waiting.";
  return { text: "It is needed.", calls: [run(request, command)] };
};

/** `wrap` may change the turn that the adapter sees. */
const wrapped = (adapter, wrap = (turn) => turn) => ({ ...adapter, runTurn: (turn) => adapter.runTurn(wrap(turn)) });

export async function driveCursor({
  sdk: behaviour = {},
  wrap,
  config,
  ...options
}: HermeticOptions & { sdk?; wrap? }) {
  let sdk: ReturnType<typeof standInSdk>;
  const loadSdk = async () => {
    sdk ??= standInSdk({ url: `${d.model.url}/v1`, key: d.model.environment("openai").OPENAI_API_KEY, ...behaviour });
    return sdk;
  };
  const d = await drive({
    harness: () => ({ harness: "cursor", adapter: wrapped(createCursorAdapter({ loadSdk }), wrap) }),
    config: { cursorApiKey: "cursor-key", ...config },
    ...options,
  });
  return Object.assign(d, { seen: () => sdk.seen });
}

/** The small agent: as `listed`, accepted by the operator; as `profiled`, behind the model relay. */
export function driveAcp(name: string, { env, wrap, agent, ...options }: HermeticOptions & { env?; wrap? }) {
  const agents = {
    listed: { ...SMALL_AGENT, ...ACCEPTED, env },
    profiled: { ...SMALL_AGENT, profile: "opencode", env },
  } as const;
  return drive({
    harness: () => ({ harness: "acp", activity: "ExecuteAcp", adapter: wrapped(createAcpAdapter({ agents }), wrap) }),
    provider: "openai",
    agent: { acp: { agent: name }, ...agent },
    ...options,
  });
}

/** Why the first turn was cut short, to be tried again. */
export async function setbackOf(d, message) {
  const { id } = await d.submit(message);
  await expect(d.turn(id)).rejects.toThrow();
  return d.transcript(id);
}

/** Runs a turn until `probe` holds, then takes its worker away. */
export async function cutOff(d, id, probe) {
  const worker = new AbortController();
  const turn = d.turn(id, worker.signal).catch(() => {});
  await waitFor("the point at which to cut", probe);
  worker.abort();
  await turn;
  await d.restart();
}
