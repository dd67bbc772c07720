import { stripVTControlCharacters } from "node:util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Transcript } from "../../../src/cli/live/transcript.js";
import { formatCost } from "../../../src/client/format.js";

const text = (piece, more) => ({ type: "text.delta", message_id: "m", text: piece, ...more });
const output = (id, piece) => ({ type: "call.output", call_id: id, text: piece });
const command = (id, status, more) => ({
  type: "call.updated",
  call: { id, tool: "execute", args: { command: `run ${id}` }, message: `Execute command: run ${id}`, status, ...more },
});
const task = (id, status) => command(id, status, { tool: "task", args: { description: `do ${id}` } });

function tell(events, { columns = 60, redraws = true } = {}) {
  const transcript = new Transcript("aex_1", { columns, redraws });
  const kept = events.flatMap((event, index) => transcript.apply({ ...event, id: index + 1 }));
  const plain = (lines) => lines.map(stripVTControlCharacters).filter(Boolean);
  return { kept: plain(kept), unfinished: plain(transcript.unfinished), all: plain([...kept, ...transcript.end()]) };
}

test("text reads the same wherever the stream was cut", () => {
  const whole = "One line\r\nand 😀 a second that is long enough to be wrapped twice over\x1b[0m\rdone";
  fc.assert(
    fc.property(fc.uniqueArray(fc.nat(whole.length), { maxLength: 12 }), (cuts) => {
      const ends = [...cuts.sort((a, b) => a - b), whole.length];
      const pieces = ends.map((end, index) => text(whole.slice(ends[index - 1] ?? 0, end)));
      expect(tell(pieces, { columns: 30 }).all).toEqual(tell([text(whole)], { columns: 30 }).all);
    }),
    { seed: 6 },
  );
});

test("a line that is still growing is visible before it ends", () => {
  expect(tell([text("Thinking ab")])).toMatchObject({ kept: [], unfinished: ["  Thinking ab"] });
});

test("the output of commands that run side by side is told apart", () => {
  const { all } = tell([
    command("a", "RUNNING"),
    command("b", "RUNNING"),
    output("b", "from "),
    output("a", "from a\n"),
    output("b", "b\n"),
    command("b", "COMPLETED", { exit_code: 7, output: "from b" }),
  ]);
  expect(all).toEqual(["$ run a", "$ run b", "↳ run a", "  │ from a", "↳ run b", "  │ from b", "  └ exit 7"]);
});

test("a command that printed nothing shows its exit code once", () => {
  const told = tell([command("a", "RUNNING"), command("a", "COMPLETED", { output: "[exit code 0]", exit_code: 0 })]);
  expect(told.all).toEqual(["$ run a", "  └ exit 0"]);
});

test("an approval that a change has voided is told, with the file", () => {
  const offered = (more) => ({ type: "approval.offered", approval: { ...command("a").call, ...more } });
  const told = tell([offered({}), offered({ changed_paths: ["deploy.sh"] })], { columns: 100 });
  expect(told.all).toEqual(["! The call did not run, and is asked again after a change to deploy.sh"]);
});

test("each sub-agent's lines carry its number", () => {
  const { all } = tell([
    task("x", "RUNNING"),
    task("y", "RUNNING"),
    text("from y\n", { parent_call_id: "y", message_id: "my" }),
    command("a", "RUNNING", { parent_call_id: "x" }),
  ]);
  expect(all).toEqual(["● Sub-agent [1]: do x", "● Sub-agent [2]: do y", "  [2]   from y", "  [1] $ run a"]);
});

test("long output is folded in a terminal, with the way to see it all, and whole in a pipe", () => {
  const lines = Array.from({ length: 500 }, (_, index) => `line ${index + 1}\n`).join("");
  const events = [command("a", "RUNNING"), output("a", lines)];
  expect(tell(events).unfinished.at(-1)).toBe("  │ line 500");
  expect(tell(events).all.slice(40, 43)).toEqual([
    "  │ line 40",
    "  │ … 450 more lines; see all: holdfast output aex_1 a",
    "  │ line 491",
  ]);
  expect(tell(events, { redraws: false }).all).toHaveLength(501);
});

test("a progress line that is redrawn shows its latest frame, wherever the stream was cut", () => {
  const whole = "\r1%\r2%\r\nwarning\r\r\n3%\r4%\r";
  for (let cut = 0; cut <= whole.length; cut++) {
    const events = [command("a", "RUNNING"), output("a", whole.slice(0, cut)), output("a", whole.slice(cut))];
    expect(tell(events).all.slice(1)).toEqual(["  │ 2%", "  │ warning", "  │ 4%"]);
  }
});

test("an approval names what will run, which after an edit is not what was offered", () => {
  const offered = { type: "approval.offered", approval: { ...command("a").call, id: "apr" } };
  const decided = { type: "approval.decided", approval_id: "apr", action: "approve", state: "approved", by: "ci" };
  const edited = command("a", "PENDING", { edited: true, args: { command: "other" } });
  expect(tell([offered, decided, command("a", "PENDING")]).all).toEqual(["✓ Approved by ci: run a"]);
  expect(tell([offered, decided, edited]).all).toEqual([
    "✓ Edited and approved by ci: other",
    "  The agent asked for: run a",
  ]);
});

test("an edit of another tool's call is told by its arguments, not by the message of the original", () => {
  const call = { tool: "delete", message: "Delete: src" };
  const offered = { type: "approval.offered", approval: { ...call, args: { path: "src" }, id: "apr" } };
  const decided = { type: "approval.decided", approval_id: "apr", action: "approve", state: "approved", by: "ci" };
  const edited = command("a", "PENDING", { ...call, edited: true, args: { path: "tmp" } });
  expect(tell([offered, decided, edited]).all).toEqual([
    '✓ Edited and approved by ci: delete {"path":"tmp"}',
    "  The agent asked for: Delete: src",
  ]);
});

test("a call that policy denies says why", () => {
  expect(tell([command("a", "DENIED", { output: "A rule denies it." })]).all).toEqual([
    "$ run a",
    "  └ A rule denies it.",
  ]);
});

test("todos and retries are told", () => {
  const todos = [
    { content: "read", status: "completed" },
    { content: "fix", status: "in_progress" },
  ];
  const { all } = tell([
    { type: "todos.updated", todos },
    text("cut o"),
    { type: "model.retrying", reason: "HTTP 429", wait_ms: 3000 },
  ]);
  expect(all).toEqual([
    "● Todos, 1 of 2 done",
    "  ✓ read",
    "  ▸ fix",
    "  cut o",
    "! Asking the model again in 3s: HTTP 429",
  ]);
});

test("a cost that leaves out unpriced requests never reads as the whole", () => {
  expect(formatCost({ steps: 2, unpriced_steps: 0, cost_usd: 1.234 })).toBe("$1.23");
  expect(formatCost({ steps: 2, unpriced_steps: 1, cost_usd: 0.0123 })).toBe("$0.0123+");
  expect(formatCost({ steps: 2, unpriced_steps: 2, cost_usd: 0 })).toBe("no price");
});

test("an edit shows which lines changed, and a write what it wrote", () => {
  const finished = (tool, args) => command(tool, "COMPLETED", { tool, args, message: tool });
  const { all } = tell([
    finished("edit_file", { old_string: "a\nb\nc", new_string: "a\nB\nc" }),
    finished("write_file", { content: "new\n" }),
  ]);
  expect(all).toEqual(["● edit_file", "    a", "  - b", "  + B", "    c", "● write_file", "  + new"]);
});
