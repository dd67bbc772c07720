// A discard can replace what a person saved, and only its decision says what that was. The decision is stored last,
// so this file carries that knowledge over a crash to the discard that finishes the job.
import { randomUUID } from "node:crypto";
import { mkdir, readFile, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { z } from "zod";
import { sessionDirectory } from "../../config/home.js";
import { createFileSynced, ignoreMissing, syncDirectory } from "../../os/files.js";
import type { TreeEntry } from "../../workspace/object-store.js";
import type { ReviewContext } from "./context.js";

/** By path; null where there was no file. The ledger has their content. */
export type ReplacedVersions = Map<string, TreeEntry | null>;

const fileSchema = z.array(z.tuple([z.string(), z.object({ mode: z.string(), oid: z.string() }).nullable()]));

const filePath = ({ home, sessionId, execution }: ReviewContext): string =>
  join(sessionDirectory(home, sessionId), `replaced-${execution.id}.json`);

export async function loadReplacedVersions(context: ReviewContext): Promise<ReplacedVersions> {
  const text = await readFile(filePath(context), "utf8").catch(ignoreMissing);
  return new Map(fileSchema.parse(JSON.parse(text ?? "[]")));
}

export async function saveReplacedVersions(context: ReviewContext, versions: ReplacedVersions): Promise<void> {
  const path = filePath(context);
  if (versions.size === 0) return rm(path, { force: true });
  const draft = `${path}.${randomUUID()}.tmp`;
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  await createFileSynced(draft, JSON.stringify([...versions]), { mode: 0o600 });
  await rename(draft, path);
  await syncDirectory(dirname(path));
}
