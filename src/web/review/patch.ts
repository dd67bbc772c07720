interface PatchRow {
  kind: "added" | "removed" | "same" | "hunk" | "remark";
  text: string;
  /** The line's number in the new file, or in the old one if it was removed. */
  line?: number;
}

/** Git's headers that say what the path and the kind of change do not. */
const MODE_HEADER = /^(old mode|new mode|(new|deleted) file mode (?!100644))/;

/** The rows to show of one file's unified diff. */
export function parsePatch(patch: string): PatchRow[] {
  const rows: PatchRow[] = [];
  let next: { before: number; after: number } | undefined;
  for (const row of patch.replace(/\n$/, "").split("\n")) {
    const hunk = /^@@ -(\d+)(?:,\d+)? \+(\d+)/.exec(row);
    const text = row.slice(1);
    if (hunk) {
      next = { before: Number(hunk[1]), after: Number(hunk[2]) };
      rows.push({ kind: "hunk", text: row });
    } else if (row.startsWith("diff --git ")) next = undefined;
    else if (!next) {
      if (MODE_HEADER.test(row)) rows.push({ kind: "remark", text: row });
    } else if (row.startsWith("+")) rows.push({ kind: "added", text, line: next.after++ });
    else if (row.startsWith("-")) rows.push({ kind: "removed", text, line: next.before++ });
    else if (row.startsWith("\\")) rows.push({ kind: "remark", text: text.trim() });
    else {
      next.before++;
      rows.push({ kind: "same", text, line: next.after++ });
    }
  }
  return rows;
}
