// A workspace's repository, carried without its origin: unpushed commits survive, and no credentials are needed.
import { rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { json } from "node:stream/consumers";
import { z } from "zod";
import { digestOf } from "../../domain/ids.js";
import { contentOf } from "../../store/blobs.js";
import { GitError, type GitOptions, ISOLATED, runGit } from "../git.js";
import { ask, repositoryAt, textOf } from "../repositories.js";
import { type SharingPlace, sharePack } from "./packs.js";

/** Of git's settings, those that say where to push and as whom. */
const CARRIED_SETTINGS = "^(remote|branch|user)\\.";

const historySchema = z.object({
  /** The text of the files of these names. */
  head: z.string(),
  shallow: z.string(),
  refs: z.array(z.object({ name: z.string(), oid: z.string() })),
  settings: z.array(z.object({ key: z.string(), value: z.string() })),
  /** Together they hold every commit. */
  packs: z.array(z.string()),
});

type History = z.infer<typeof historySchema>;

const keyOf = ({ sessionId }: Pick<SharingPlace, "sessionId">, name: string): string => `${sessionId}/history/${name}`;

const readHistory = async (place: SharingPlace, id: string): Promise<History> =>
  historySchema.parse(await json(contentOf(place.blobs, keyOf(place, id))));

/** Returns the id of the history as it is now. Where git cannot read it, the last one stands. */
export async function shareHistory(place: SharingPlace, dir: string, lastId: string | null): Promise<string | null> {
  const repository = await repositoryAt(dir);
  if (!repository) return null;
  const [listing, head = "", shallow = "", config] = await Promise.all([
    ask(repository, ["show-ref", "--head"], place.signal).then((output) => output?.toString() ?? ""),
    ...["HEAD", "shallow", "config"].map((name) => textOf(join(repository.gitDir, name), "utf8")),
  ]);
  const id = digestOf([listing, head, shallow, config]);
  if (id === lastId) return id;

  const refs = [...listing.matchAll(/^(\w+) (.+)$/gm)].map(([, oid = "", name = ""]) => ({ name, oid }));
  const carried = await ask(repository, ["config", "--local", "-z", "--get-regexp", CARRIED_SETTINGS], place.signal);
  const settings = [...String(carried ?? "").matchAll(/([^\n\0]+)\n([^\0]*)\0/g)].map(([, key = "", value = ""]) => ({
    key,
    value,
  }));
  const last = lastId === null ? undefined : await readHistory(place, lastId);
  // A shallow history's tips do not reach the commits that were fetched later.
  const base = last?.shallow === shallow ? last : undefined;
  try {
    // Packed by our own object store, so that nothing in the repository's configuration has a say.
    const pack = await sharePack(place, {
      stem: keyOf(place, "pack"),
      tips: refs.map(({ oid }) => oid),
      bases: base?.refs.map(({ oid }) => oid) ?? [],
      environment: {
        GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(join(repository.gitDir, "objects")),
        GIT_SHALLOW_FILE: join(repository.gitDir, "shallow"),
      },
    });
    const history: History = { head, shallow, refs, settings, packs: [...(base?.packs ?? []), basename(pack)] };
    await place.blobs.put(keyOf(place, id), [JSON.stringify(history)]);
    return id;
  } catch (error) {
    if (!(error instanceof GitError)) throw error;
    return lastId;
  }
}

/** Makes an empty directory the repository again, with an index that matches its last commit and no files. */
export async function restoreHistory(place: SharingPlace, id: string, dir: string): Promise<void> {
  const { head, shallow, refs, settings, packs } = await readHistory(place, id);
  const git = (args: string[], input?: GitOptions["input"]) =>
    runGit(args, { cwd: dir, environment: ISOLATED, input, signal: place.signal });
  try {
    await git(["init", "--quiet"]);
    if (shallow) await writeFile(join(dir, ".git", "shallow"), shallow);
    for (const pack of packs) await git(["index-pack", "--stdin"], contentOf(place.blobs, keyOf(place, pack)));
    const named = refs.filter(({ name }) => name !== "HEAD");
    await git(
      ["update-ref", "--stdin"],
      named.map(({ name, oid }) => Buffer.from(`create ${name} ${oid}\n`)),
    );
    await writeFile(join(dir, ".git", "HEAD"), head);
    if (named.length < refs.length) await git(["read-tree", "HEAD"]);
    for (const { key, value } of settings) await git(["config", "--add", "--", key, value]);
  } catch (error) {
    if (!(error instanceof GitError)) throw error;
    // The files are what a snapshot promises, so a repository that git cannot make does not stop them.
    await rm(join(dir, ".git"), { recursive: true, force: true });
  }
}

export async function copyHistoryBlobs(place: SharingPlace, id: string, sessionId: string): Promise<void> {
  for (const name of [...(await readHistory(place, id)).packs, id])
    await place.blobs.put(keyOf({ sessionId }, name), contentOf(place.blobs, keyOf(place, name)));
}
