import type { FileDiff } from "../../api/review.js";
import { visibleCode, visibleLine } from "../../domain/visible.js";
import { style } from "../terminal/style.js";

export const DECISION_LABELS = { keep: "kept", discard: "discarded" };

export const OMISSIONS = {
  binary: "binary",
  too_large: "too large to show",
  not_stored: "no copy is stored",
  secret: "may hold secrets",
  ignored: "ignored, so its old content is hidden",
};

const HUNK_PAINTS: Record<string, (text: string) => string> = { "@": style.cyan, "+": style.green, "-": style.red };

export const paintHunkLine = (line: string): string => HUNK_PAINTS[line.charAt(0)]?.(line) ?? line;

export function formatFileDiff({ patch, path, kind, renamed_from, decision, omitted, unattributed }: FileDiff): string {
  let inHunk = false;
  const lines = (patch ? patch.replace(/\n$/, "").split("\n") : []).map((line) => {
    inHunk = line.startsWith("@@") || (inHunk && !line.startsWith("diff "));
    return (inHunk ? paintHunkLine : style.bold)(visibleCode(line));
  });
  const remarks = [
    renamed_from ? `renamed from ${visibleLine(renamed_from)}` : !patch && kind,
    decision && DECISION_LABELS[decision],
    omitted && OMISSIONS[omitted],
    unattributed && "unattributed",
  ].filter(Boolean);
  if (remarks.length > 0) lines.unshift(style.yellow(`# ${visibleLine(path)}: ${remarks.join(", ")}`));
  return `${lines.join("\n")}\n`;
}
