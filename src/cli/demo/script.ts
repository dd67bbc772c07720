import type { ModelRequest, ScriptedReply, SeenResult } from "../../testing/scripted-model/server.js";

export const TASK = "A test is failing. Find the bug and fix it.";

const TEST_COMMAND = "node --test --test-reporter=spec";
const SOURCE = "src/split.js";
const FAULTY = "  return Array.from({ length: people }, () => share);";
const FIXED = [
  "  const spareCents = totalCents - share * people;",
  "  return Array.from({ length: people }, (_, index) => share + (index < spareCents ? 1 : 0));",
].join("\n");

const runTests = { name: "execute", args: { command: TEST_COMMAND } };
const readCode = [SOURCE, "test/split.test.js"].map((file_path) => ({ name: "read_file", args: { file_path } }));
const fixCode = { name: "edit_file", args: { file_path: SOURCE, old_string: FAULTY, new_string: FIXED } };

type TestRun = "passed" | "failed" | "skipped" | "rejected" | "replaced" | "not_run";

/** Reads a result as a model would: only its text says what the approver did. */
function parseTestRun({ text }: SeenResult): TestRun {
  if (/^The user rejected/m.test(text)) return "rejected";
  if (/^The user skipped/m.test(text)) return "skipped";
  const exitCode = /\[exit code (\d+)[^\]]*\]\s*$/.exec(text)?.[1];
  // The summary line of Node's test runner, in either of its formats.
  const failures = /^[ℹ#] fail (\d+)/m.exec(text)?.[1];
  if (failures !== undefined) return failures === "0" && exitCode === "0" ? "passed" : "failed";
  return text.startsWith("The user edited") ? "replaced" : "not_run";
}

const BEFORE_FIX: Record<TestRun, string> = {
  failed: "One test fails: a cent goes missing. I'll read the code.",
  passed: "That run shows no failure, so I'll read the code.",
  skipped: "You skipped that, so I'll look for the bug by reading.",
  replaced: "Your command ran in place of mine. It shows no test results, so I'll read the code.",
  not_run: "The tests did not run, so I'll look for the bug by reading.",
  rejected: "You rejected that command, so I'll stop here. Nothing ran and nothing has changed.",
};

const THE_FIX = `\`split\` in ${SOURCE} now hands out the cents that rounding left over`;

const AFTER_FIX: Record<TestRun, string> = {
  passed: `Fixed: ${THE_FIX}, and the tests pass.`,
  failed: `${THE_FIX}, but a test still fails. The output above says which.`,
  skipped: `${THE_FIX}. You skipped the tests, so the fix is untested.`,
  rejected: `${THE_FIX}. You rejected the test run, so the fix is untested.`,
  replaced: `${THE_FIX}. Your command ran in place of the tests, so the fix is untested.`,
  not_run: `${THE_FIX}, but the tests did not run, so the fix is untested.`,
};

/** The demo's model. Each reply follows from the real results of the calls before it. */
export function demoReply({ results: [result], messages }: ModelRequest): ScriptedReply {
  if (!result) return { text: "I'll run the tests first, to see what fails.", calls: [runTests] };
  if (result.name === "read_file") {
    if (!result.text.includes(FAULTY))
      return { text: `${SOURCE} is not as my script expects, so I'll leave it alone.` };
    return {
      text: "`split` rounds each share down and drops the remainder, so $100.00 between three comes to $99.99. The spare cents should go to the first shares.",
      calls: [fixCode],
    };
  }
  if (result.name === fixCode.name) {
    return result.isError
      ? { text: `I could not change ${SOURCE}: ${result.text}` }
      : { text: "Now the tests again.", calls: [runTests] };
  }
  const hasFixed = messages.some(
    (message) => message.role === "assistant" && message.calls.some(({ name }) => name === fixCode.name),
  );
  const run = parseTestRun(result);
  if (hasFixed) return { text: AFTER_FIX[run] };
  return { text: BEFORE_FIX[run], ...(run !== "rejected" && { calls: readCode }) };
}
