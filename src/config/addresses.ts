// Where the home and the control plane are. Every command reads this, so it imports no schema library.
import { randomBytes } from "node:crypto";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { Environment } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import { readOrCreateValue as keptValue } from "../os/files.js";

const DEFAULT_URL = "http://127.0.0.1:7234";

export function resolveHome(environment: Environment): string {
  return resolve(environment.HOLDFAST_HOME || join(homedir(), ".holdfast"));
}

export function controlPlaneUrl(environment: Environment): URL {
  const text = environment.HOLDFAST_URL || DEFAULT_URL;
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text)) {
    throw new HoldfastError("invalid_config", `HOLDFAST_URL is "${text}"; set it to an address like ${DEFAULT_URL}.`);
  }
  return new URL(text);
}

/** `HOLDFAST_TOKEN`, or else the home's own token, which is made on first use. */
export function loadOwnerToken(environment: Environment): string {
  const path = join(resolveHome(environment), "token");
  return environment.HOLDFAST_TOKEN || keptValue(path, () => `hf_${randomBytes(32).toString("base64url")}`);
}
