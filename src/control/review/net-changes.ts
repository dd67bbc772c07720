// The rows of a diff. Reading and deciding both make them here, so a decision covers exactly what a row showed.
import { posix } from "node:path";
import { HoldfastError } from "../../domain/errors.js";
import { computeDigest } from "../../domain/ids.js";
import { mapPaced, paced } from "../../os/cancellation.js";
import { type Change, findRenames } from "../../workspace/diff.js";
import { EMPTY_BLOB, type ObjectStore } from "../../workspace/object-store.js";
import {
  adjoins,
  type Chain,
  changesAnything,
  type Edit,
  editKey,
  groupChains,
  lastEdit,
  toNetChange,
} from "./edits.js";

/** What an execution did to one file, over as many turns as no one else's edit or decision divides. */
export interface NetChange extends Change {
  chain: Chain;
  decision: Edit["decision"];
  /** For a rename, the deletion of the old name. */
  from?: NetChange;
}

const toRow = (chain: Chain): NetChange => ({ ...toNetChange(chain), chain, decision: chain[0].decision });

/** In order of path, and oldest first for one path. */
export async function listNetChanges(objects: ObjectStore, edits: readonly Edit[]): Promise<NetChange[]> {
  const chains = groupChains(edits, (last, next) => adjoins(last, next) && last.decision === next.decision);
  return joinRenames(objects, chains.filter(changesAnything), (to, from) => to.decision === from.decision);
}

/** One change for each chain, but one for both sides of a rename. */
export async function joinRenames(
  objects: ObjectStore,
  chains: readonly Chain[],
  mayJoin: (to: NetChange, from: NetChange) => boolean = () => true,
): Promise<NetChange[]> {
  const changes = await mapPaced(chains, toRow);
  const oldNames = new Set<NetChange>();
  for (const find of [findRenames, findRewrittenRenames, findEmptyRenames]) {
    const single = changes.filter((change) => !change.from && !oldNames.has(change));
    for (const [to, from] of await find(objects, single)) {
      if (!mayJoin(to, from)) continue;
      to.from = from;
      oldNames.add(from);
    }
  }
  return changes.filter((change) => !oldNames.has(change));
}

/** A file that was rewritten before or after its move is alike only at the moment of the move. */
async function findRewrittenRenames(objects: ObjectStore, changes: readonly NetChange[]) {
  const sides = changes.filter(({ kind }) => kind !== "modified");
  if (sides.every(({ chain }) => chain.length === 1)) return [];
  const atMove = sides.map((row) => ({ ...(row.kind === "added" ? row.chain[0] : lastEdit(row.chain)), row }));
  return [...(await findRenames(objects, atMove))].map(([to, from]) => [to.row, from.row] as const);
}

/** Empty files are all alike, so only one that keeps its name in another directory counts as moved. */
async function findEmptyRenames(_objects: ObjectStore, changes: readonly NetChange[]) {
  const deleted = new Map<string, NetChange[]>();
  const empty = changes.filter(({ before, after }) => (before ?? after)?.oid === EMPTY_BLOB);
  for (const change of empty.filter(({ kind }) => kind === "deleted").reverse()) {
    const name = posix.basename(change.path);
    deleted
      .set(name, deleted.get(name) ?? [])
      .get(name)
      ?.push(change);
  }
  return empty.flatMap((to) => {
    const from = to.kind === "added" && deleted.get(posix.basename(to.path))?.pop();
    return from ? [[to, from] as const] : [];
  });
}

export const listSides = (change: NetChange): NetChange[] => (change.from ? [change, change.from] : [change]);

/** Differs as soon as the row would show other content or another decision. */
export const computeVersion = (change: NetChange): string =>
  computeDigest(
    listSides(change).map(({ chain, before, after, decision }) => [
      chain[0].span.executionId,
      editKey(chain[0]),
      before ?? null,
      after ?? null,
      decision,
    ]),
  ).slice(0, 32);

/** The changes that have these versions. Each version must still be current. */
export async function selectVersions(changes: readonly NetChange[], versions: readonly string[]): Promise<NetChange[]> {
  const missing = new Set(versions);
  const chosen: NetChange[] = [];
  for await (const change of paced(changes)) if (missing.delete(computeVersion(change))) chosen.push(change);
  if (missing.size === 0) return chosen;
  const message =
    "Nothing was done, because a file has been changed or decided since you were shown it; read the diff again.";
  throw new HoldfastError("conflict", message);
}
