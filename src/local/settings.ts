import { createHash } from "node:crypto";
import { join } from "node:path";
import { type Environment, pickVariables } from "../domain/environment.js";
import { readOrCreateValue } from "../os/files.js";
import { localDirectory } from "./records.js";

const TEMPORAL_CHOOSERS = ["TEMPORAL_ADDRESS", "TEMPORAL_PROFILE", "TEMPORAL_CONFIG_FILE"];
const DATA_CHOOSERS = [...TEMPORAL_CHOOSERS, "TEMPORAL_NAMESPACE", "HOLDFAST_TASK_QUEUE", "HOLDFAST_DATABASE_URL"];

export const usesExternalTemporal = (environment: Environment): boolean =>
  TEMPORAL_CHOOSERS.some((name) => environment[name]);

export const namesTemporalAt = (environment: Environment, address: string | undefined): boolean =>
  environment.TEMPORAL_ADDRESS?.replace("localhost", "127.0.0.1") === address;

/** The variables that decide which data a stack works on, as digests, since one may hold a password. */
export function digestSettings(environment: Environment): Record<string, string> {
  const sha256 = (value: string): string => createHash("sha256").update(value).digest("hex");
  const entries = Object.entries(pickVariables(environment, DATA_CHOOSERS));
  return Object.fromEntries(entries.map(([name, value]) => [name, sha256(value)]));
}

/** `environment`, aimed at the stack's own Temporal server without the keys and certificates of another. */
export function withDevServer(environment: Environment, address: string): Environment {
  const kept = Object.entries(environment).filter(([name]) => !/^TEMPORAL_(TLS|API_KEY|GRPC_META|CODEC)/.test(name));
  return { ...Object.fromEntries(kept), TEMPORAL_ADDRESS: address };
}

/**
 * The home's queue on a Temporal server that is not its own. A workflow stays on the queue where it began,
 * so the first process to ask fixes the name as `proposed`, for the background stack and for those run by hand.
 */
export function taskQueueVariables(home: string, environment: Environment, proposed: string): Record<string, string> {
  // Hosts that share a database also share their work.
  if (environment.HOLDFAST_TASK_QUEUE || environment.HOLDFAST_DATABASE_URL?.startsWith("postgres")) return {};
  return { HOLDFAST_TASK_QUEUE: readOrCreateValue(join(localDirectory(home), "task-queue"), () => proposed) };
}
