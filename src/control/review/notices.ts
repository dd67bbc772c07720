// Tells a person what a discard did not take back.
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { ChangeDecision } from "../../api/review.js";
import type { SpanRecord } from "../../domain/records.js";
import { listed } from "../../domain/text.js";
import { loadFirstCommits } from "../../store/review.js";
import { describeCommits, findRemovedRepositories, listIgnored } from "../../workspace/beyond-undo.js";
import type { DiscardPlan } from "./discard.js";
import type { Edit } from "./edits.js";
import { describeGaps, type Subject } from "./history.js";
import { loadWrites } from "./unattributed.js";

const MAX_NAMED = 5;

export const quotePaths = (paths: readonly string[], most: number): string =>
  listed(
    paths.map((path) => JSON.stringify(path)),
    most,
  );

export async function describeWhatStays(
  subject: Subject,
  { discarded, left }: DiscardPlan,
  { request, spans, edits }: { request: ChangeDecision; spans: readonly SpanRecord[]; edits: readonly Edit[] },
): Promise<string[]> {
  const taken = new Set([...discarded.keys()].flat());
  const paths = new Set([...taken].map(({ path }) => path));
  const stoppedAt = edits.filter((edit) => edit.foreign && !edit.decision && !taken.has(edit) && paths.has(edit.path));
  const notices = [
    ...[...left].map(([path, reason]) => `Left ${JSON.stringify(path)}: ${reason}.`),
    ...new Set(
      stoppedAt.map(({ path }) => `${JSON.stringify(path)} is back to what someone else saved while the agent worked.`),
    ),
    ...describeGaps(spans),
  ];

  const { store, execution, objects, workspaceDir } = subject;
  if (!subject.isHere || !existsSync(workspaceDir)) return notices;
  const ranCommands = (await loadWrites(subject)).some(({ path }) => path === undefined);
  const heads = await loadFirstCommits(store, execution.id);
  // A commit of work that was there before changes no file.
  const endMs = execution.endedAt ? Date.parse(execution.endedAt) : Infinity;
  const allUntilMs = ranCommands && !request.paths ? endMs : undefined;
  if (heads) notices.push(...(await describeCommits(workspaceDir, heads, { paths: [...paths], allUntilMs })));
  const removed = findRemovedRepositories(workspaceDir, heads ?? {}).map((top) => join(top, ".git"));
  if (removed.length > 0 && paths.size > 0)
    notices.push(`No copy is kept of a repository's history, so it is still gone: ${quotePaths(removed, MAX_NAMED)}.`);
  const ignored = ranCommands ? (await listIgnored(objects, workspaceDir)).filter((path) => !paths.has(path)) : [];
  if (ignored.length > 0)
    notices.push(`Whatever commands changed in ignored files stays: ${quotePaths(ignored, MAX_NAMED)}.`);
  return notices;
}
