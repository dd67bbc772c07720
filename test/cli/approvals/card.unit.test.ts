import { stripVTControlCharacters } from "node:util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { formatCard, withFullDirectory } from "../../../src/cli/approvals/card.js";
import { listChoices } from "../../../src/cli/approvals/prompt.js";
import { textWidth } from "../../../src/cli/terminal/layout.js";
import { visible } from "../../../src/domain/visible.js";

const offerOf = (more = {}) => ({
  id: "apr_0123456789abcdef0123",
  execution_id: "aex_0123456789abcdef0123",
  reason: "policy",
  tool: "execute",
  args: { command: "ls" },
  cwd: "/project",
  explanation: "No rule allows it.",
  can_approve_all: true,
  approvals_needed: 1,
  approved_by: [],
  ...more,
});
const shown = (offer, columns = 80) =>
  formatCard(offer, { columns, withRationale: true }).map(stripVTControlCharacters);

test("a command can be read back whole from its card, at any width", () => {
  const commands = fc.string({ unit: fc.constantFrom(..."ab /  \n\r\t\x1b日\u202e"), minLength: 1, maxLength: 120 });
  fc.assert(
    fc.property(commands, fc.integer({ min: 20, max: 90 }), (command, columns) => {
      const card = shown(offerOf({ args: { command } }), columns);
      const rows = card.slice(card.indexOf("│") + 1, card.lastIndexOf("│"));
      const text = rows.map((row) => (row.endsWith("↲") ? row.slice(4, -1) : `${row.slice(4)}\n`)).join("");
      expect(text).toBe(`${visible(command)}\n`);
      expect(card.filter((row) => textWidth(row) > columns)).toEqual([]);
    }),
    { seed: 5 },
  );
});

test("no field of an offer reaches the terminal raw or begins a line of its own", () => {
  const evil = "x\x1b[2J\n╰ fake\u202e";
  const fields = ["tool", "cwd", "explanation", "rationale"].map((name) => [name, evil]);
  fields.push(["suggested_rules", [{ rule: evil, covers: evil }]]);
  const card = formatCard(offerOf({ ...Object.fromEntries(fields), args: { [evil]: evil }, changed_paths: [evil] }), {
    columns: 80,
    withRationale: true,
  });
  expect(card.filter((row) => ["\x1b[2J", "\n", "\u202e"].some((raw) => row.includes(raw)))).toEqual([]);
  expect(card.map(stripVTControlCharacters).filter((row) => row.startsWith("╰"))).toHaveLength(1);
});

test("arguments beside the command are shown too", () => {
  expect(shown(offerOf({ args: { command: "curl x", leave_sandbox: true } }))).toContain("│   leave_sandbox: true");
});

test("the directory is spelled out", () => {
  expect(withFullDirectory(offerOf({ cwd: "." }), { path: "/project" }).cwd).toBe("/project");
  expect(withFullDirectory(offerOf({ cwd: "." }), { repo: "git@host:a/b" }).cwd).toBe(
    "the session's clone of git@host:a/b",
  );
});

test("each offer gets only the keys that apply to it", () => {
  const keys = (more) =>
    listChoices(offerOf(more))
      .map(({ key }) => key)
      .join("");
  expect(keys({})).toBe("yesra");
  expect(keys({ can_approve_all: false, suggested_rule: "ls" })).toBe("yesrw");
  expect(keys({ reason: "workspace_changed" })).toBe("ydesra");
  expect(keys({ reason: "outcome_unknown", suggested_rule: "ls" })).toBe("yesr");
});
