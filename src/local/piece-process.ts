import { once } from "node:events";
import { resolveHome } from "../config/home.js";
import type { Environment } from "../domain/environment.js";
import { failureOf } from "../domain/errors.js";
import { toCallableUrl, urlPort } from "../os/ports.js";
import { type GoAhead, KEPT_VARIABLE, report } from "./messages.js";
import { ownIdentity, runningStackOf, writeRecord } from "./records.js";
import { aimedAtDevServer, namesTemporal, taskQueueOf } from "./settings.js";
import { prepareHome } from "./start.js";

/** Runs a control plane or a worker. It calls `onReady` once it takes work, a control plane with its URL. */
type RunPiece = (environment: Environment, onReady: (url?: string) => void) => Promise<unknown>;

async function runKept(run: RunPiece): Promise<void> {
  // Without its keeper, nothing would carry this process's log or stop it.
  process.once("disconnect", () => process.kill(process.pid, "SIGTERM"));
  const goAhead = once(process, "message") as Promise<[GoAhead]>;
  await report({ kind: "loaded" });
  const [{ environment }] = await goAhead;
  process.channel?.unref();
  try {
    await run(environment, (url) => void report({ kind: "ready", url }));
  } catch (error) {
    await report({ kind: "failed", failure: failureOf(error) });
    throw error;
  }
}

/** A process started by hand works with the rest of its home: the same Temporal server and the same queue. */
function joinedToHome(home: string, environment: Environment): Environment {
  const own = runningStackOf(home)?.temporalAddress;
  if (own && !namesTemporal(environment)) return aimedAtDevServer(environment, own);
  if (own && own === environment.TEMPORAL_ADDRESS?.replace("localhost", "127.0.0.1")) return environment;
  return { ...environment, ...taskQueueOf(home, environment, "holdfast") };
}

async function runByHand(run: RunPiece, environment: Environment): Promise<void> {
  const home = resolveHome(environment);
  prepareHome(home);
  await run(joinedToHome(home, environment), (url) => {
    if (!url) return;
    const name = `server-${urlPort(new URL(url))}` as const;
    writeRecord(home, name, { url: toCallableUrl(url), process: ownIdentity() });
  });
}

/** Runs this process as a piece of its home's stack, under a keeper or on its own. */
export function runAsPiece(run: RunPiece, environment: Environment): Promise<void> {
  return environment[KEPT_VARIABLE] && process.connected ? runKept(run) : runByHand(run, environment);
}
