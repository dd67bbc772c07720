// Tells the model which file a path that does not exist was probably meant to name.
import { basename } from "node:path";
import { visibleLine } from "../../domain/visible.js";
import { findNearPath } from "../../os/near-path.js";
import { toolError } from "./errors.js";
import { type FileLocation, type FileScope, formatPath, locate } from "./locate.js";
import { FileWalk } from "./walk.js";

const MAX_SUGGESTIONS = 3;
/** A hint is not worth a long wait. */
const SEARCH_MS = 2000;

/** `advice` is for when nothing is near. */
export async function missingFileError(scope: FileScope, location: FileLocation, given: string, advice = "") {
  const corrected = await correctPath(scope, location, location.path);
  const names = corrected ? [corrected] : await findElsewhere(scope, location);
  if (names.length === 0) return toolError(`${given} does not exist${advice}.`);
  return toolError(`${given} does not exist. Did you mean ${names.map(visibleLine).join(" or ")}?`);
}

/** For a path in the location's area that is nearly right. It names only what the model could have listed. */
export async function correctPath(scope: FileScope, location: FileLocation, path: string) {
  const near = await findNearPath(path, location.root);
  const corrected = near && (await locate(scope, formatPath(location, near)).catch(() => undefined));
  const isListed = corrected && scope.mayRead(formatPath(corrected, corrected.path), { namesOnly: true });
  return isListed ? formatPath(location, near) : undefined;
}

/** Files of the same name in other directories. */
async function findElsewhere(scope: FileScope, location: FileLocation): Promise<string[]> {
  const name = basename(location.path).toLowerCase();
  const signal = AbortSignal.timeout(SEARCH_MS);
  const top = { ...location, path: "", hostPath: location.root };
  const wants = (path: string): boolean => basename(path).toLowerCase() === name;
  const found: string[] = [];
  try {
    for await (const { shown } of new FileWalk({ scope, location: top, signal }, { wants, namesOnly: true }).files()) {
      if (found.push(shown) === MAX_SUGGESTIONS) break;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
  return found;
}
