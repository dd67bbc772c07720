import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";

/** Starts the name of a directory that holds a write until it is renamed into place. */
export const STAGING_PREFIX = ".holdfast-staged-";

/** The directory ignores itself, so that neither a snapshot nor the user's git takes what passes through it. */
export async function makeStagingDir(dir: string): Promise<void> {
  await mkdir(dirname(dir), { recursive: true });
  await mkdir(dir, { recursive: true, mode: 0o700 });
  await writeFile(join(dir, ".gitignore"), "*\n");
}
