import { expect, test } from "vitest";
import { compilePolicy } from "../../src/policy/policy.js";

const activation = { kind: "extension", extension: "text.stats", revision: "ab".repeat(32), sandboxed: true };
const toolCall = { ...activation, tool: "count" };
const all = ["extension:*"];

test.each([
  ["no policy", {}, "ask", "ask"],
  ["a default of allow", { agent: { default: "allow", preset: "sandbox" } }, "ask", "ask"],
  ["an allow rule", { agent: { allow: ["extension:text.*/co*"] } }, "ask", "allow"],
  ["a rule whose dot is not a wildcard", { agent: { allow: ["extension:t.xt.stats"] } }, "ask", "ask"],
  ["a rule for this revision", { remembered: ["extension:text.stats/count@abababababab"] }, "ask", "allow"],
  ["a rule for another revision", { remembered: ["extension:text.stats/count@cdcdcdcdcdcd"] }, "ask", "ask"],
  ["a deny rule for the tool", { agent: { allow: all, deny: ["extension:text.stats/count"] } }, "ask", "deny"],
  ["the operator's deny rule", { operator: { deny: all }, agent: { allow: all } }, "deny", "deny"],
  ["the agent's default of deny", { agent: { default: "deny" } }, "deny", "deny"],
  ["an ask rule over that default", { agent: { default: "deny", ask: all } }, "ask", "ask"],
  ["the operator's default of deny", { operator: { default: "deny" }, agent: { allow: all } }, "deny", "deny"],
  ["the operator's default of ask", { operator: { default: "ask" }, agent: { allow: all } }, "ask", "ask"],
  ["the operator's own allow rule", { operator: { default: "deny", allow: all } }, "ask", "allow"],
  ["plan mode", { mode: "plan", agent: { allow: all } }, "deny", "deny"],
])("under %s, an activation and a call get their verdicts", async (_, sources, ...verdicts) => {
  const policy = await compilePolicy(sources);
  expect([activation, toolCall].map((effect) => policy.evaluate(effect).kind)).toEqual(verdicts);
});

test("require_sandbox denies extension code that would have none", async () => {
  const policy = await compilePolicy({ operator: { require_sandbox: true, allow: all } });
  expect([activation, toolCall].map((it) => policy.evaluate({ ...it, sandboxed: false }).kind)).toEqual([
    "deny",
    "deny",
  ]);
});

test("a two-person rule for an extension binds its activation", async () => {
  const policy = await compilePolicy({ operator: { ask: [{ rule: "extension:*", approvers: 2 }] } });
  expect(policy.evaluate(activation).terms).toEqual({ approvers: 2, notSubmitter: false, grantable: false });
});

test("a rule that could match no extension does not load", async () => {
  await expect(compilePolicy({ agent: { deny: ["extension:Text.Stats"] } })).rejects.toThrow("in lower case");
});
