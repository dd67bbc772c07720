// Where a project keeps its agent file. Every run looks, so this imports no package.
import { existsSync, lstatSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { resolveHome } from "../../config/home.js";
import { withAncestors } from "../../domain/paths.js";
import { tryOrUndefined } from "../../os/files.js";

export const PROJECT_FILE = ".holdfast/agent.yaml";

const SPELLINGS = [PROJECT_FILE, ".holdfast/agent.yml", ".holdfast/agent.json"];

/** The project files at or above a real directory, within its repository. The nearest comes first. */
export function listProjectFiles(dir: string): string[] {
  const ancestors = withAncestors(dir);
  const top = findRepositoryTop(dir);
  const searched = top ? ancestors.slice(0, ancestors.indexOf(top) + 1) : ancestors;
  return searched.flatMap((above) => findProjectFileAt(above) ?? []);
}

/** A link that leads nowhere counts, since its rules would otherwise be dropped in silence. */
export function findProjectFileAt(root: string): string | undefined {
  if (holdsHome(root)) return undefined;
  return SPELLINGS.map((name) => join(root, name)).find((path) => tryOrUndefined(() => lstatSync(path)));
}

export const findRepositoryTop = (dir: string): string | undefined =>
  withAncestors(dir).find((above) => existsSync(join(above, ".git")));

/** Whether the `.holdfast` here is Holdfast's home, as in the user's own directory, and so no project's. */
export function holdsHome(dir: string): boolean {
  const toReal = (path: string): string => tryOrUndefined(() => realpathSync(path)) ?? path;
  return toReal(join(dir, ".holdfast")) === toReal(resolveHome(process.env));
}
