// The control plane's and the worker's side of local mode, and the messages that they exchange with a keeper.
import { once } from "node:events";
import { resolveHome } from "../config/home.js";
import type { Environment } from "../domain/environment.js";
import { type Failure, toFailure } from "../domain/errors.js";
import { toCallableUrl, urlPort } from "../os/ports.js";
import { findRunningStack, ownIdentity, prepareHome, writeRecord } from "./records.js";
import { namesTemporalAt, taskQueueVariables, usesExternalTemporal, withDevServer } from "./settings.js";

/** Set for a control plane or worker that a keeper started, and so has a message channel to it. */
export const KEEPER_VARIABLE = "HOLDFAST_KEPT";

/** From a service to its keeper, and from the keeper to the command that started it. */
export type StatusMessage = { kind: "loaded" } | { kind: "ready"; url?: string } | { kind: "failed"; failure: Failure };

/** Runs a control plane or a worker. It calls `onReady` once it takes work, a control plane with its URL. */
type RunService = (environment: Environment, onReady: (url?: string) => void) => Promise<unknown>;

/** Runs this process as a service of its home's stack, under a keeper or on its own. */
export function runAsService(run: RunService, environment: Environment): Promise<void> {
  return environment[KEEPER_VARIABLE] && process.connected ? runUnderKeeper(run) : runByHand(run, environment);
}

async function runUnderKeeper(run: RunService): Promise<void> {
  // Without its keeper, nothing would carry this process's log or stop it.
  process.once("disconnect", () => process.kill(process.pid, "SIGTERM"));
  // The keeper answers once Temporal is up, with the environment to run with.
  const answer = once(process, "message") as Promise<[{ environment: Environment }]>;
  await sendStatus({ kind: "loaded" });
  const [{ environment }] = await answer;
  process.channel?.unref();
  try {
    await run(environment, (url) => void sendStatus({ kind: "ready", url }));
  } catch (error) {
    await sendStatus({ kind: "failed", failure: toFailure(error) });
    throw error;
  }
}

async function runByHand(run: RunService, environment: Environment): Promise<void> {
  const home = resolveHome(environment);
  prepareHome(home);
  await run(withHomeSettings(home, environment), (url) => {
    if (!url) return;
    const name = `server-${urlPort(new URL(url))}` as const;
    writeRecord(home, name, { url: toCallableUrl(url), process: ownIdentity() });
  });
}

/** A process started by hand works with the rest of its home: the same Temporal server and the same queue. */
function withHomeSettings(home: string, environment: Environment): Environment {
  const own = findRunningStack(home)?.temporalAddress;
  if (own && !usesExternalTemporal(environment)) return withDevServer(environment, own);
  if (own && namesTemporalAt(environment, own)) return environment;
  return { ...environment, ...taskQueueVariables(home, environment, "holdfast") };
}

/** Resolves once the message is on its way, or at once if nobody listens any more. */
export function sendStatus(message: StatusMessage): Promise<void> {
  return new Promise((resolve) => {
    if (process.connected && process.send) process.send(message, () => resolve());
    else resolve();
  });
}
