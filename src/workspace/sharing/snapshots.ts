import { mkdir, readdir, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { ignoreMissing as unlessMissing } from "../../os/files.js";
import { contentOf } from "../../store/blobs.js";
import { snapshotsGone } from "../changes.js";
import { pinSnapshot } from "../object-store.js";
import { type SharingPlace, sharePack } from "./packs.js";

const folderOf = ({ sessionId }: SharingPlace): string => `${sessionId}/snapshots`;

/** Names the packs that this object store need not fetch. */
const marksDirOf = ({ objects, sessionId }: SharingPlace): string => join(objects.dir, "shared", sessionId);

async function markPresent(place: SharingPlace, key: string): Promise<void> {
  await mkdir(marksDirOf(place), { recursive: true });
  await writeFile(join(marksDirOf(place), basename(key)), "");
}

/** Puts what the snapshot adds to `base`, which is shared already, where every host can read it. */
export async function shareSnapshot(place: SharingPlace, snapshot: string, base: string | undefined): Promise<void> {
  if (snapshot === base) return;
  const stem = `${folderOf(place)}/${snapshot}`;
  await markPresent(place, await sharePack(place, { stem, tips: [snapshot], bases: base ? [base] : [] }));
}

/** Brings every shared snapshot of the session into this host's object store. */
export async function fetchSnapshots(place: SharingPlace): Promise<void> {
  const { blobs, objects, sessionId, signal } = place;
  const present = new Set(await readdir(marksDirOf(place)).catch(unlessMissing));
  const missing = (await blobs.list(folderOf(place))).filter((key) => !present.has(basename(key)));
  await objects.withScratch(async () => {
    for (const key of missing) {
      pinSnapshot(objects, sessionId, basename(key).replace(/\..*/, ""));
      await objects
        .git(["index-pack", "--stdin"], { input: contentOf(blobs, key), signal })
        .catch(snapshotsGone(objects));
      await markPresent(place, key);
    }
  });
}
