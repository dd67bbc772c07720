import { HoldfastError } from "../../domain/errors.js";
import type { ChangeOutcome } from "../../domain/review.js";
import { syncDirectory, unlessMissing } from "../../workspace/disk.js";
import { existingWorkspace } from "../../workspace/ledger.js";
import { hostPathOf, parentsOf, type RawPath } from "../../workspace/raw-path.js";
import { ignoredAt } from "../../workspace/stored-files.js";
import { withStagedUndo } from "../../workspace/undo.js";
import { CHANGED_SINCE, type Obstacle, planUndo } from "../../workspace/undo-plan.js";
import { adjoins, type Chain, chainsOf, netChangeOf } from "./edits.js";
import type { Subject } from "./history.js";
import { unattributedAmong } from "./unattributed.js";

const MAX_NAMED_OBSTACLES = 10;
const UNATTRIBUTED = "was changed during a turn, but not by one of the agent's calls";
const WAY_THROUGH =
  " If the agent's background process made such a change, discard the file by name with --include-unattributed.";

/** Records the discard, and calls `changeFiles` as its last step before it commits. */
type Commit = (discarded: readonly Chain[], changeFiles: () => void) => Promise<void>;

export async function discard(
  subject: Subject,
  { chains, includeUnattributed }: { chains: readonly Chain[]; includeUnattributed: boolean },
  commit: Commit,
): Promise<Omit<ChangeOutcome, "action">> {
  const root = await existingWorkspace(subject.workspaceDir);
  const left = await uncoveredAmong(chains, subject, root);
  const discarded = chains.filter((chain) => !left.has(chain));
  const interrupted = new Set(discarded.filter((chain) => chainsOf(chain, adjoins).length > 1));
  const { steps, obstacles } = await planUndo(root, discarded.map(netChangeOf));
  const pending = new Set(steps.map(({ change }) => change.path));
  for (const [{ path }] of interrupted) {
    if (pending.has(path))
      obstacles.push({ path, reason: "was also changed by someone else between the agent's turns" });
  }
  const stopped = new Set(obstacles.map(({ path }) => path));
  const toCheck = discarded.filter(([{ path }]) => !includeUnattributed && pending.has(path) && !stopped.has(path));
  for (const [{ path }] of await unattributedAmong(toCheck, subject)) obstacles.push({ path, reason: UNATTRIBUTED });
  if (obstacles.length > 0) throw conflictOf(obstacles);

  if (discarded.length > 0) {
    await withStagedUndo({ store: subject.objects, root, name: subject.execution.id, steps }, (undo) =>
      commit(discarded, () => {
        const touched = undo.touched();
        if (touched.length > 0) throw conflictOf(touched.map((path) => ({ path, reason: CHANGED_SINCE })));
        undo.apply();
      }).catch((error: unknown) => {
        undo.revert();
        throw error;
      }),
    );
    const directories = new Set(["", ...steps.flatMap(({ change }) => parentsOf(change.rawPath))]);
    for (const dir of directories) await syncDirectory(hostPathOf(root, dir)).catch(unlessMissing);
  }
  const pathsOf = (some: Iterable<Chain>) => [...some].map(([{ path }]) => path);
  return { paths: pathsOf(discarded), left_in_place: pathsOf(left) };
}

/** A file that stops being ignored looks added, though it may have been the user's all along, as `.env` is. */
async function uncoveredAmong(chains: readonly Chain[], { objects }: Subject, root: string): Promise<Set<Chain>> {
  const rulesBySnapshot = new Map<string, (path: RawPath) => boolean>();
  const uncovered = new Set<Chain>();
  for (const chain of chains) {
    const [{ kind, rawPath, span }] = chain;
    if (kind !== "added") continue;
    const wasIgnored =
      rulesBySnapshot.get(span.snapshotBefore) ?? (await ignoredAt(objects, root, span.snapshotBefore));
    rulesBySnapshot.set(span.snapshotBefore, wasIgnored);
    if (wasIgnored(rawPath)) uncovered.add(chain);
  }
  return uncovered;
}

function conflictOf(obstacles: readonly Obstacle[]): HoldfastError {
  const reasons = obstacles.map(({ path, reason }) => `${JSON.stringify(path)} ${reason}`);
  const message = `Nothing was discarded, because ${listed(reasons, MAX_NAMED_OBSTACLES)}; keep what is named here, and discard again for the rest.`;
  return new HoldfastError(
    "discard_conflict",
    obstacles.some(({ reason }) => reason === UNATTRIBUTED) ? message + WAY_THROUGH : message,
  );
}

export function listed(items: readonly string[], most: number): string {
  return items.slice(0, most).join(", ") + (items.length > most ? ` and ${items.length - most} more` : "");
}
