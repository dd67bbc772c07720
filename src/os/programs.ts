import { accessSync, constants, realpathSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join } from "node:path";
import type { Environment } from "../domain/environment.js";
import { isWithin } from "../domain/paths.js";
import { isFile, tryOrUndefined } from "./files.js";

export const SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin";

/** The first program of that name on the environment's PATH. */
export const findOnPath = (name: string, environment: Environment): string | undefined =>
  programPaths(name, environment.PATH ?? "").find(isProgram);

/** The real path of the first program of that name that neither lies in an `untrusted` directory nor leads into one. */
export function findTrustedProgram(name: string, searchPath: string, untrusted: readonly string[]): string | undefined {
  for (const path of programPaths(name, searchPath)) {
    const real = isProgram(path) && tryOrUndefined(() => [realpathSync(path), realpathSync(dirname(path))]);
    if (real && ![...real, dirname(path)].some((place) => untrusted.some((root) => isWithin(root, place))))
      return real[0];
  }
  return undefined;
}

export function isProgram(path: string): boolean {
  try {
    if (!isFile(path)) return false;
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** Relative entries are passed over: they would run a file from whatever directory the user is in. */
function programPaths(name: string, searchPath: string): string[] {
  return searchPath.split(delimiter).flatMap((directory) => (isAbsolute(directory) ? join(directory, name) : []));
}
