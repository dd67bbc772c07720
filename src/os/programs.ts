import { accessSync, constants, existsSync, realpathSync, statSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { isWithin } from "../domain/containment.js";
import type { Environment } from "../domain/environment.js";

export const SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin";

/** The real path of a program on `searchPath`. One in an `untrusted` directory may be the agent's work, and is passed over. */
export function findProgram(name: string, searchPath: string, untrusted: readonly string[]): string | undefined {
  for (const directory of searchPath.split(delimiter).filter(isAbsolute)) {
    if (!existsSync(join(directory, name))) continue;
    try {
      const path = realpathSync(join(directory, name));
      accessSync(path, constants.X_OK);
      const places = [directory, realpathSync(directory), path];
      const isTrusted = !untrusted.some((root) => places.some((place) => isWithin(root, place)));
      if (isTrusted && statSync(path).isFile()) return path;
    } catch {
      // Not a program.
    }
  }
  return undefined;
}

export function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Relative entries of PATH are passed over: they would run a file from whatever directory the user is in. */
export function findOnPath(name: string, environment: Environment): string | undefined {
  const directories = (environment.PATH ?? "").split(delimiter).filter(isAbsolute);
  return directories.map((directory) => join(directory, name)).find(isProgram);
}
