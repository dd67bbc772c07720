// What an approver reads before extension code runs.
import { structuredPatch } from "diff";
import { listToolNames, type Rights, resolveRights } from "../api/extension-manifest.js";
import { canonicalJson } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import type { Exhibit } from "../domain/schemas.js";
import type { Package } from "./package.js";
import type { ConfiguredRevision, Revision } from "./revisions.js";
import type { TurnExtensions } from "./turn-extensions.js";

const WORKSPACE: Record<Rights["workspace"], string> = {
  none: "no access",
  read: "reads the files that the agent may read unasked",
  write: "reads and WRITES the files that the agent may unasked",
};

const NO_SANDBOX =
  "This host has NO SANDBOX: the code can reach the network whatever it asks for, and hostile code can gain all the rights of the worker's user.";

/** The rights, then the source. */
export function describeRevision(extensions: TurnExtensions, extension: ConfiguredRevision): Exhibit[] {
  const approved = extensions.members.find(({ extensionId }) => extensionId === extension.extensionId);
  return [describeRights(extensions, extension), ...describeSource(extension.content, approved)];
}

/** Everything besides its arguments that decides what a call does. A call runs only while this reads as it was shown. */
export function describeRights(extensions: TurnExtensions, extension: ConfiguredRevision): Exhibit {
  const { extensionId, revision, config, content } = extension;
  const { sandboxed } = extensions;
  const limits = extensions.resolveLimits(content.manifest);
  const { workspace, network } = resolveRights(content.manifest);
  const lines = [
    `Revision: ${revision}`,
    `Tools: ${listToolNames(content.manifest).join(", ") || "none"}`,
    `Panels: ${content.manifest.panels?.map(({ slot }) => slot).join(", ") || "none"}`,
    `Configuration: ${canonicalJson(config)}`,
    `Workspace: ${WORKSPACE[workspace]}`,
    `Network: ${network ? "ANY ADDRESS" : sandboxed ? "no access" : "not asked for, and NOT BLOCKED"}`,
    `Limits: ${limits.heap_mb} MB of heap, ${limits.cpu_seconds} s of CPU, ${limits.wall_seconds} s in all`,
    sandboxed ? "It runs in the sandbox, with no secrets and no subprocesses." : NO_SANDBOX,
  ];
  return { title: `Rights of ${extensionId}`, format: "text", text: lines.join("\n") };
}

/** The manifest stands under a name that no file can have. */
export const listTexts = ({ manifest, files }: Package): Map<string, string> =>
  new Map([["manifest", JSON.stringify(manifest, null, 2)], ...Object.entries(files)]);

/** The whole source, or how it differs from a revision that a person has approved. */
export function describeSource(content: Package, approved: Revision | undefined): Exhibit[] {
  const after = listTexts(content);
  if (!approved) return [...after].map(([title, text]) => ({ title, format: "text", text }));

  const before = listTexts(approved.content);
  const changes = [...new Set([...after.keys(), ...before.keys()])].flatMap((name) =>
    describeChange(name, before.get(name), after.get(name)),
  );
  const base = `the approved revision ${approved.revision.slice(0, 12)}`;
  const text = changes.length > 0 ? `What differs from ${base} follows.` : `It is that of ${base}.`;
  return [{ title: "Source", format: "text", text }, ...changes];
}

/** An empty range is named by the line before it. */
const formatRange = (start: number, lines: number): string => `${lines === 0 ? start - 1 : start},${lines}`;

function describeChange(name: string, before: string | undefined, after: string | undefined): Exhibit[] {
  if (before === after) return [];
  if (after === undefined) return [{ title: `${name} (removed)`, format: "text", text: "" }];
  if (before === undefined) return [{ title: `${name} (new)`, format: "text", text: after }];
  const patch = structuredPatch(name, name, before, after, "", "", {
    context: 5,
    maxEditLength: LIMITS.extensions.diffLines,
  });
  if (!patch) return [{ title: `${name} (rewritten)`, format: "text", text: after }];
  const lines = patch.hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
    `@@ -${formatRange(oldStart, oldLines)} +${formatRange(newStart, newLines)} @@`,
    ...lines,
  ]);
  return [{ title: `${name} (changed)`, format: "diff", text: lines.join("\n") }];
}
