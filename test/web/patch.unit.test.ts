import { expect, test } from "vitest";
import { parsePatch } from "../../src/web/review/patch.js";

const rows = (...lines: string[]) =>
  parsePatch(`${lines.join("\n")}\n`).map(({ kind, line, text }) => `${kind} ${line ?? "-"} ${text}`);

test("a line of a file that looks like one of git's headers is shown as a line", () => {
  const patch = [
    "diff --git a/x b/x",
    "index 1..2 100644",
    "--- a/x",
    "+++ b/x",
    "@@ -7,2 +9,3 @@ f()",
    " same",
    "--- a/y",
    "+++ b/y",
    "+@@ -1 +1 @@",
  ];
  expect(rows(...patch)).toEqual([
    "hunk - @@ -7,2 +9,3 @@ f()",
    "same 9 same",
    "removed 8 -- a/y",
    "added 10 ++ b/y",
    "added 11 @@ -1 +1 @@",
  ]);
});

test("a change of mode, and a file that became a link, are told", () => {
  expect(rows("diff --git a/x b/x", "old mode 100644", "new mode 100755")).toEqual([
    "remark - old mode 100644",
    "remark - new mode 100755",
  ]);
  const gone = ["diff --git a/x b/x", "deleted file mode 100644", "--- a/x", "+++ /dev/null", "@@ -1 +0,0 @@", "-text"];
  const link = [
    "diff --git a/x b/x",
    "new file mode 120000",
    "--- /dev/null",
    "+++ b/x",
    "@@ -0,0 +1 @@",
    "+target",
    "\\ No newline at end of file",
  ];
  expect(rows(...gone, ...link).filter((row) => !row.startsWith("hunk"))).toEqual([
    "removed 1 text",
    "remark - new file mode 120000",
    "added 1 target",
    "remark - No newline at end of file",
  ]);
});
