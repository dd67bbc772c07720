// Finds the file that a nearly right path was meant to name.
import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { isAbsolute, join, parse, resolve } from "node:path";
import { distance } from "fastest-levenshtein";

/** Two names that fold alike look alike: macOS puts a narrow space into a screenshot's name, and splits accents. */
const fold = (name: string): string =>
  name
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\p{M}\s_'"‘’“”-]/gu, "");

const sortLetters = (text: string): string => [...text].sort().join("");

/** Lower is nearer. Infinite for a name that is not near. */
function measureGap(typed: string, name: string): number {
  const [from, to] = [fold(typed), fold(name)];
  const [fromStem, toStem] = [parse(from).name, parse(to).name];
  const edits = distance(from, to);
  if (edits === 0) return 0;
  if (fromStem === toStem || from === toStem || fromStem === to) return 1 - 1 / (edits + 1);
  // Swapped letters are the commonest slip, and edit distance counts them twice.
  const slips = edits === 2 && sortLetters(from) === sortLetters(to) ? 1 : edits;
  return slips <= Math.min(2, Math.floor(fromStem.length / 3)) ? slips : Number.POSITIVE_INFINITY;
}

export const findNearName = (typed: string, names: readonly string[]): string | undefined =>
  names
    .map((name) => ({ name, gap: measureGap(typed, name) }))
    .filter(({ gap }) => Number.isFinite(gap))
    .sort((a, b) => a.gap - b.gap)[0]?.name;

/** Corrects each name along a path that does not exist, from `base` on. Undefined where one of them has no near name. */
export async function findNearPath(path: string, base = "."): Promise<string | undefined> {
  let found = isAbsolute(path) ? "/" : "";
  let isCorrected = false;
  for (const typed of path.split("/").filter((part) => part !== "" && part !== ".")) {
    // A file system may ignore case, and a directory that cannot be listed may still be entered.
    if (existsSync(resolve(base, found, typed))) {
      found = join(found, typed);
      continue;
    }
    const nearest = findNearName(typed, await readdir(resolve(base, found)).catch(() => []));
    // A broken link has the very name.
    if (!nearest || nearest === typed) return undefined;
    found = join(found, nearest);
    isCorrected = true;
  }
  return isCorrected ? found : undefined;
}

/** What to do about a file that a person named and that does not exist. */
export async function adviseOnMissingPath(path: string, otherwise = "check the path."): Promise<string> {
  const near = await findNearPath(path);
  return near ? `did you mean ${near}?` : otherwise;
}
