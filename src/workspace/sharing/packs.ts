// Git objects travel between hosts as packs. Each has a name of its own and is never overwritten, so whatever a pack
// leaves out is in packs that were there before it, even if a fenced host goes on writing.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { type Blobs, fileContentOf } from "../../store/blobs.js";
import { GitError, ISOLATED, runGit } from "../git.js";
import type { ObjectStore } from "../object-store.js";

/** A session's blobs, and the object store that holds its snapshots on this host. */
export interface SharingPlace {
  blobs: Blobs;
  objects: ObjectStore;
  sessionId: string;
  signal?: AbortSignal;
}

interface PackRequest {
  /** The start of the blob's key. */
  stem: string;
  tips: readonly string[];
  /** What these reach is shared already. */
  bases: readonly string[];
  environment?: Record<string, string>;
}

/** Returns the blob's key. */
export function sharePack(place: SharingPlace, { stem, tips, bases, environment }: PackRequest): Promise<string> {
  const { blobs, objects, signal } = place;
  return objects.withScratch(async (scratchDir) => {
    const pack = (revisions: readonly string[]) =>
      runGit(["-c", "pack.threads=1", "pack-objects", "--revs", "--quiet", join(scratchDir, "pack")], {
        cwd: scratchDir,
        environment: { ...ISOLATED, ...environment, GIT_DIR: objects.dir },
        input: revisions.map((revision) => Buffer.from(`${revision}\n`)),
        signal,
      });
    const name = await pack([...tips, ...bases.map((base) => `^${base}`)]).catch((error: unknown) => {
      if (!(error instanceof GitError) || bases.length === 0) throw error;
      // A base is no longer on this host.
      return pack(tips);
    });
    const key = `${stem}.${randomUUID()}`;
    await blobs.put(key, fileContentOf(join(scratchDir, `pack-${name.toString().trim()}.pack`)));
    return key;
  });
}
