import { existsSync } from "node:fs";
import { join } from "node:path";
import { resolveHome as homeOf } from "../config/addresses.js";
import { pickLaunchEnvironment as launchEnvironmentOf } from "../domain/environment.js";
import type { ModelConfig } from "../domain/provider-definition.js";

/** Most homes have no `config.yaml`, and loading its reader would slow every run's start. */
export async function readModelConfig(): Promise<ModelConfig> {
  const home = homeOf(process.env);
  if (!["yaml", "yml", "json"].some((ending) => existsSync(join(home, `config.${ending}`)))) return {};
  return (await import("../config/operator-file.js")).loadOperatorFile(home);
}

/** What a run takes along from this shell, the keys of the providers in `config.yaml` included. */
export const readLaunchEnvironment = async (): Promise<Record<string, string>> =>
  launchEnvironmentOf(process.env, await readModelConfig());
