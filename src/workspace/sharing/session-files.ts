// What a session keeps outside its workspace: attachments, summarised history and an engine's own state.
import { createHash } from "node:crypto";
import { mkdir, readFile, stat, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import type { SavedState } from "../../domain/fleet.js";
import { LIMITS } from "../../domain/limits.js";
import { ignoreMissing as unlessMissing } from "../../os/files.js";
import { contentOf, filesUnder } from "../../store/blobs.js";
import type { SharingPlace } from "./packs.js";

type Files = SavedState["files"];

/** The `HOME` of an engine's process holds only caches. */
const DISPOSABLE = /^engine\/home\//;

const keyOf = (sessionId: string, digest: string): string => `${sessionId}/files/${digest}`;

/** Shares what has changed in one folder of the session's directory, and returns the whole list. */
export async function shareFiles(
  { blobs, sessionId }: SharingPlace,
  { sessionDir, folder, last }: { sessionDir: string; folder: string; last: Files },
): Promise<Files> {
  const files = Object.fromEntries(Object.entries(last).filter(([name]) => !name.startsWith(`${folder}/`)));
  const shared = new Set(Object.values(last).map(({ digest }) => digest));
  for (const path of await filesUnder(join(sessionDir, folder))) {
    const name = relative(sessionDir, path);
    const stats = DISPOSABLE.test(name) ? undefined : await stat(path, { bigint: true }).catch(unlessMissing);
    if (!stats || stats.size > LIMITS.fleet.sharedFileBytes) continue;
    const version = `${stats.size} ${stats.ctimeNs}`;
    let digest = last[name]?.version === version ? last[name].digest : undefined;
    if (digest === undefined) {
      const content = await readFile(path);
      digest = createHash("sha256").update(content).digest("hex");
      if (!shared.has(digest)) await blobs.put(keyOf(sessionId, digest), [content]);
    }
    files[name] = { digest, version };
  }
  return files;
}

export async function restoreFiles(
  { blobs, sessionId }: SharingPlace,
  sessionDir: string,
  files: Files,
): Promise<void> {
  for (const [name, { digest }] of Object.entries(files)) {
    const path = join(sessionDir, name);
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await writeFile(path, contentOf(blobs, keyOf(sessionId, digest)), { mode: 0o600 });
  }
}

export async function copyFileBlobs({ blobs, sessionId }: SharingPlace, files: Files, to: string): Promise<void> {
  for (const { digest } of Object.values(files))
    await blobs.put(keyOf(to, digest), contentOf(blobs, keyOf(sessionId, digest)));
}
