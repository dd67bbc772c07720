import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { resolveConfig } from "../../src/config/runner-config.js";
import { sweep } from "../../src/control/sweep.js";
import { openStore } from "../../src/store/open.js";
import { markRestored } from "../../src/store/restore.js";
import { task } from "../harness/deep-agent/rig.js";
import { driveAcp, driveCursor } from "../harness/external/rig.js";
import { lastHeard, toolOf } from "../harness/external/script.js";
import { drive, sh, statuses } from "./driver.js";

const args = { question: "Which database?", options: ["Postgres", "SQLite"] };
const ask = { name: "ask_user", args };
const agent = { questions: true };
const report = ({ results }) => results.map(({ text }) => text).join(" | ");
const script = [{ calls: [ask] }, report];
const answer = (comment: string) => ({ action: "answer", comment }) as const;
const refusal = (code: string) => expect.objectContaining({ code });

/** Acts on the driver's store from outside, a day ahead of the driver's own clock. */
async function withStore(home: string, act: (store) => Promise<unknown>) {
  const store = await openStore({ ...resolveConfig({ home }), clock: () => new Date(Date.UTC(2030, 0, 2)) });
  await act(store).finally(() => store.close());
}

test("an answer reaches the model once, across a restart and a changed workspace", async () => {
  const d = await drive({ agent, script });
  const held = await d.run("Go");
  const [question] = held.pending_approvals;
  expect(held.phase).toBe("WAITING_FOR_APPROVAL");
  expect(question).toMatchObject({ reason: "question", tool: "ask_user", args, can_approve_all: false });
  writeFileSync(join(d.workspace, "new"), "drift");

  const ended = await d.answer(held, answer("SQLite, in memory"));
  expect(ended).toMatchObject({ result: "The user answered: SQLite, in memory", turn_seq: 1 });
  expect(ended.tool_calls).toMatchObject([{ status: "COMPLETED", output: "SQLite, in memory" }]);
  expect(d.model.requests).toHaveLength(2);
  expect(await d.decide(question, answer("SQLite, in memory"))).toMatchObject({ state: "answered" });
  await expect(d.decide(question, answer("Postgres"))).rejects.toEqual(refusal("offer_closed"));
});

test("the tool is there only where the request or the agent says so, and either can say no", async () => {
  const d = await drive({ script: ({ tools }) => String(tools.includes("ask_user")) });
  const isOffered = async (request) => (await d.run({ message: "Go", ...request })).result === "true";
  expect(await isOffered({})).toBe(false);
  expect(await isOffered({ agent })).toBe(true);
  expect(await isOffered({ agent, questions: false })).toBe(false);
  expect(await isOffered({ agent: { questions: false }, questions: true })).toBe(false);
  const { result, session_id } = await d.run({ message: "Go", questions: true });
  expect([result, await isOffered({ session_id })]).toEqual(["true", false]);
});

test("an answer approves nothing, an approval answers nothing, and neither does a message", async () => {
  const d = await drive({ agent, script: [{ calls: [ask, sh("touch ran")] }, report] });
  const held = await d.run("Go");
  const [question, command] = held.pending_approvals;
  const attempts = [
    [question, { action: "approve" }, "invalid_request"],
    [question, { action: "approve", always_allow: true }, "invalid_request"],
    [question, { action: "approve_all" }, "approve_all_refused"],
    [question, answer(" \n"), "invalid_request"],
    [question, { ...answer("Yes"), args: { question: "Another?" } }, "invalid_request"],
    [question, { ...answer("Yes"), accept_drift: true }, "invalid_request"],
    [{ ...question, binding: command.binding }, answer("Yes"), "binding_mismatch"],
    [command, answer("Yes"), "invalid_request"],
  ] as const;
  for (const [approval, decision, code] of attempts)
    await expect(d.decide(approval, decision)).rejects.toEqual(refusal(code));
  await d.executions.steer(held.id, "Use MySQL");
  expect((await d.executions.get(held.id)).pending_approvals).toEqual(held.pending_approvals);
  expect(await d.transcript(held.id)).toContain("once its question is answered");

  await d.decide(command, "approve_all");
  expect((await d.turn(held.id)).pending_approvals).toEqual([question]);
  await d.decide(question, answer("Postgres"));
  expect(statuses(await d.turn(held.id))).toEqual(["COMPLETED", "COMPLETED"]);
  expect(d.model.requests.at(-1).messages.at(-1).text).toContain("Use MySQL");
});

test.each([
  ["a default of allow and a two-person rule", { policy: { default: "allow", approvers: 2, not_submitter: true } }],
  ["a default of deny and plan mode", { policy: { default: "deny" }, mode: "plan" }],
])("under %s a question waits, and its submitter alone can answer", async (_, more) => {
  const d = await drive({ agent: { ...agent, ...more }, script });
  expect((await d.answer(await d.run("Go"), answer("Postgres"))).result).toBe("The user answered: Postgres");
});

test("a change or a task that follows a question in its reply does not go ahead, and a read does", async () => {
  const remove = { name: "delete", args: { file_path: "data" } };
  const read = { name: "read_file", args: { file_path: "data" } };
  const d = await drive({
    agent,
    files: { data: "kept" },
    script: (request) => {
      if (request.step > 0) return report(request);
      return { calls: request.task === "Go" ? [ask, remove, task("Delete it"), read] : [remove] };
    },
  });
  const ended = await d.answer(await d.run("Go"), answer("Delete nothing"));
  expect([d.read("data"), ended.result]).toEqual(["kept", expect.stringContaining("before you had the answer")]);
  expect(statuses(ended)).toEqual(["COMPLETED", "FAILED", "FAILED", "COMPLETED"]);
});

test("a question that is skipped or expires leaves the choice to the model", async () => {
  const d = await drive({ agent: { ...agent, policy: { approval_ttl_seconds: 3600 } }, script });
  const skipped = await d.answer(await d.run("Go"), "skip");
  expect(skipped.result).toMatch(/^The user did not answer.*your own judgement/);
  const { id } = await d.run("Go");
  await withStore(d.home, (store) => sweep({ store, home: d.home }));
  expect((await d.turn(id)).result).toMatch(/^Nobody answered this question in time.*your own judgement/);
});

test("after a restore a question is asked again as a question", async () => {
  const d = await drive({ agent, script });
  const { id } = await d.run("Go");
  await withStore(d.home, (store) => store.write((tx) => markRestored(tx, null)));
  const again = await d.turn(id);
  expect(again.pending_approvals).toMatchObject([{ reason: "question" }]);
  await d.answer(again, answer("Postgres"));
  expect(d.model.requests.at(-1).results).toMatchObject([{ text: "The user answered: Postgres" }]);
});

test("the library approves a plan, and the work may write", async () => {
  const write = { calls: [{ name: "write_file", args: { file_path: "done", content: "yes" } }] };
  const d = await drive({ script: ["Write it.", write, "Done."] });
  const { id, plan } = await d.run({ message: "Go", mode: "plan" });
  const work = await d.executions.decidePlan(id, { action: "approve", binding: plan.binding }, "reviewer");
  expect(await d.turn(work.id)).toMatchObject({ phase: "COMPLETED", submitted_by: "reviewer" });
  expect(d.read("done")).toBe("yes");
});

test("two sub-agents each get the answer to their own question", async () => {
  const d = await drive({
    agent,
    script: (request) => {
      if (request.step > 0) return report(request);
      if (request.task === "Go") return { calls: [task("left"), task("right")] };
      return { calls: [{ name: "ask_user", args: { question: request.task } }] };
    },
  });
  const held = await d.run("Go");
  const ended = await d.answer(held, ...held.pending_approvals.map(({ args }) => answer(`not ${args.question}`)));
  expect(ended.result).toBe("The user answered: not left | The user answered: not right");
});

test.each([
  ["Cursor", driveCursor],
  ["an ACP agent", (options) => driveAcp("profiled", options)],
])("on %s a question waits, and asking it again gives the same answer", async (_, start) => {
  const d = await start({
    agent,
    script: (request) => {
      const last = request.messages.at(-1);
      if (last.role !== "tool") return { calls: [{ name: toolOf(request, "ask_user"), args }] };
      return lastHeard(request).includes("The user answered: SQLite") ? "SQLite it is." : "Waiting.";
    },
  });
  const ended = await d.answer(await d.run("Go"), answer("SQLite"));
  expect([ended.result, statuses(ended)]).toEqual(["SQLite it is.", ["COMPLETED"]]);
});
