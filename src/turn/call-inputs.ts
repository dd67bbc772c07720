// A call's inputs are the files and refs that its command would use. An approval covers them besides the snapshot.

import { mkdir, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { sessionDirectory } from "../config/home.js";
import { isCredentialFile, secretInContent } from "../domain/credentials.js";
import { LIMITS } from "../domain/limits.js";
import { argsToRun, type BoundInputs, type CallRecord } from "../domain/records.js";
import type { Exhibit } from "../domain/schemas.js";
import { shorten } from "../domain/text.js";
import { readFileStart } from "../os/files.js";
import { WorkspaceFiles } from "../policy/inspect/files.js";
import type { CallInputs } from "../store/approvals.js";
import { listOpenCalls } from "../store/calls.js";
import { findInputs } from "../tools/shell/inputs/find.js";
import { type Inputs, packageAround } from "../tools/shell/inputs/inputs.js";
import type { ToolScope } from "../tools/tool.js";
import type { TurnContext } from "./context.js";

/** The inputs and exhibits of each open call that a person decides, by the call's id, as things stand now. */
export async function collectCallInputs(turn: TurnContext): Promise<Map<string, CallInputs>> {
  const { store, execution, scope, order, mask } = turn;
  // Calls that wait behind a held one may not be stored yet.
  await turn.flush();
  const calls = order.sort((await listOpenCalls(store, execution.id)).filter(({ inEngine }) => !inEngine));
  const collected = new Map<string, CallInputs>();
  let refsMayMove = false;
  for (const [index, call] of calls.entries()) {
    const command = findCommand(call);
    const inputs = command === undefined ? undefined : await findInputs(command, scope);
    const earlier = calls.slice(0, index);
    const { files = {}, refs = {} } = inputs ?? {};
    if (call.state !== "allowed") {
      const runFirst = earlier.filter(({ state }) => state === "allowed").map(describeCall);
      const notRun = order.notRunBefore(call).map(({ message }) => message);
      const exhibits = [
        ...listExhibit("Before the edit, the agent asked for", call.editedArgs ? [describeOriginal(call)] : []),
        ...(inputs ? await inputExhibits(inputs, scope, refsMayMove) : []),
        ...listExhibit("Runs first, without asking", runFirst),
        ...listExhibit("Asked for first, and not run", notRun),
      ];
      collected.set(call.id, {
        bound: { after: earlier.map(({ id }) => id), command, files, refs, refsMayMove },
        exhibits: exhibits.map((exhibit) => ({ ...exhibit, text: mask.text(exhibit.text) })),
      });
    }
    refsMayMove ||= inputs?.movesRefs ?? false;
  }
  return collected;
}

/** The paths that have changed since the approval was opened. An approval that an older release stored has no inputs. */
export async function findChangedInputs(bound: BoundInputs | undefined, scope: ToolScope) {
  if (bound?.command === undefined) return { files: [], refs: [] };
  const now = await findInputs(bound.command, scope);
  const differences = (kind: "files" | "refs"): string[] =>
    Object.keys({ ...bound[kind], ...now[kind] }).filter((path) => bound[kind][path] !== now[kind][path]);
  return { files: differences("files"), refs: differences("refs") };
}

function findCommand(call: CallRecord): string | undefined {
  const { command } = argsToRun(call);
  return call.tool === "execute" && typeof command === "string" ? command : undefined;
}

function describeCall(call: CallRecord): string {
  if (findCommand(call) !== undefined) return call.message;
  const shown = Object.entries(call.args).flatMap(([name, value]) => {
    if (name === "file_path") return [];
    const hasLines = typeof value === "string" && value.includes("\n");
    return hasLines ? `${name}:\n${indent(value)}` : `${name}: ${JSON.stringify(value)}`;
  });
  return [call.message, ...shown.map(indent)].join("\n");
}

const describeOriginal = (call: CallRecord): string =>
  findCommand({ ...call, editedArgs: null }) ?? JSON.stringify(call.args, null, 2);

const indent = (text: string): string => text.replace(/\n$/, "").replace(/^/gm, "  ");

function listExhibit(title: string, items: string[]): Exhibit[] {
  const { listEntries, listEntryChars } = LIMITS.approvals;
  const lines = items.slice(0, listEntries).map((item) => shorten(item, listEntryChars));
  if (items.length > listEntries) lines.push(`and ${items.length - listEntries} more`);
  return items.length > 0 ? [{ title, format: "text", text: lines.join("\n") }] : [];
}

async function inputExhibits(inputs: Inputs, scope: ToolScope, refsMayMove: boolean): Promise<Exhibit[]> {
  const moved = refsMayMove && inputs.pushes.length > 0 ? ["and what the calls before this one commit first"] : [];
  const untracked = await changedInSession(inputs, scope);
  return [
    ...listExhibit("Pushes", [...inputs.pushes, ...moved]),
    ...listExhibit("It may run these, which changed during this session and which git does not track", untracked),
    ...listExhibit("Not all that it runs is covered by this approval", inputs.gap ? [inputs.gap] : []),
  ];
}

const startMarkPath = ({ home, sessionId }: ToolScope): string => join(sessionDirectory(home, sessionId), "began");

/** Leaves a file whose time says when the session first had the workspace, by the same clock as other files' times. */
export async function markSessionStart(scope: ToolScope): Promise<void> {
  await mkdir(dirname(startMarkPath(scope)), { recursive: true, mode: 0o700 });
  await writeFile(startMarkPath(scope), "", { flag: "a" });
}

/** Each path, with the content of the first few. Changes to the other files are in the ordinary diff. */
async function changedInSession(inputs: Inputs, scope: ToolScope): Promise<string[]> {
  const sinceMs = (await stat(startMarkPath(scope)).catch(() => undefined))?.mtimeMs ?? 0;
  const changed = new Map([...inputs.changes].filter(([, { atMs }]) => atMs > sinceMs));
  const workspace = new WorkspaceFiles(scope.workspaceDir);
  const items = new Set<string>();
  for (const [path, { summary }] of changed) {
    const name = inputs.shown(path);
    if (name !== path && !/(?:^|\/)\.git\//.test(name) && !(await workspace.isIgnored(path))) continue;
    const installed = packageAround(path);
    if (installed && changed.has(join(installed, "package.json"))) items.add(`${inputs.shown(installed)}/`);
    else {
      const detail = items.size < LIMITS.approvals.quotedFiles && (summary ?? quotableText(path));
      items.add(detail ? `${name}\n${detail.trimEnd().replace(/^/gm, "    ")}` : name);
    }
  }
  return [...items];
}

function quotableText(path: string): string | undefined {
  const content = isCredentialFile(path) ? undefined : readFileStart(path, 16 * LIMITS.approvals.listEntryChars);
  return content && !content.includes(0) && !secretInContent(path, content) ? content.toString() : undefined;
}
