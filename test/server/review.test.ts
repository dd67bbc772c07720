import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createClient } from "../../src/client/index.js";
import { startTestStack, tempDir } from "../support/index.js";
import { collect, outcomeOf } from "./plane.js";

test("with a real worker, people of each role approve, follow, review, discard and fork over HTTP", async () => {
  const command = "printf 'caf\\351\\n' > 'a b.txt'; echo two > c.txt; echo printed";
  const stack = await startTestStack({ script: [{ calls: [{ name: "execute", args: { command } }] }, "Done."] });
  const owner = stack.client;
  const person = async (name: string, role) =>
    createClient({ url: stack.url, token: (await owner.tokens.create({ name, role })).token });
  const [ci, colleague] = [await person("ci", "submitter"), await person("ci-2", "submitter")];
  const [approver, outsider] = [
    await person("approver-1", "approver"),
    createClient({
      url: stack.url,
      token: (await owner.tokens.create({ name: "ci", role: "admin", org_id: "org_other" })).token,
    }),
  ];

  const { id } = await ci.executions.create({ message: "Write two files" });
  for await (const event of ci.executions.events(id)) {
    if (event.type !== "approval.offered") continue;
    await approver.approvals.decide(event.approval.id, { action: "approve", binding: event.approval.binding });
  }
  const { phase, tool_calls, workspace } = await ci.executions.get(id);
  expect(phase).toBe("COMPLETED");
  expect((await ci.executions.output(id, tool_calls[0].id)).text).toBe("printed\n");
  expect((await ci.executions.changes(id)).items).toMatchObject([
    { change_set_id: `${id}:1`, path: "a b.txt", kind: "added" },
    { path: "c.txt" },
  ]);
  const diffed = async (paths: string[]) => (await ci.executions.diff(id, { paths })).items.map(({ path }) => path);
  expect([await diffed(["c.txt"]), await diffed(["c.txt", "a b.txt"])]).toEqual([["c.txt"], ["a b.txt", "c.txt"]]);
  const elsewhere = tempDir();
  execFileSync("git", ["apply"], { cwd: elsewhere, input: await ci.executions.patch(id) });
  expect(readFileSync(join(elsewhere, "a b.txt"), "latin1")).toBe("caf\xe9\n");

  const writes = ({ executions }) => [
    executions.decideChanges(id, { action: "discard" }),
    executions.fork(id),
    executions.push(id, { branch: "fix" }),
  ];
  expect(await Promise.all(writes(colleague).map(outcomeOf))).toEqual(Array(3).fill("forbidden"));
  const { changes, diff, patch } = outsider.executions;
  expect(await Promise.all([...writes(outsider), changes(id), diff(id), patch(id)].map(outcomeOf))).toEqual(
    Array(6).fill("not_found"),
  );
  expect(await outcomeOf(ci.executions.push(id, { branch: "fix", environment: { PATH: "." } }))).toBe("forbidden");
  expect(await outcomeOf(ci.executions.push(id, { branch: "fix" }))).toBe("conflict");

  writeFileSync(join(workspace.path, "c.txt"), "a later edit\n");
  expect(await outcomeOf(ci.executions.decideChanges(id, { action: "discard" }))).toBe("discard_conflict");
  expect(existsSync(join(workspace.path, "a b.txt"))).toBe(true);
  await ci.executions.decideChanges(id, { action: "discard", paths: ["a b.txt"] });
  expect(existsSync(join(workspace.path, "a b.txt"))).toBe(false);

  const [own, owners] = [await ci.executions.fork(id), await owner.executions.fork(id)];
  const goOn = (client, { session_id }) => outcomeOf(client.executions.create({ message: "More", session_id }));
  expect([await goOn(colleague, own), await goOn(ci, owners), await goOn(ci, own)]).toEqual([
    "forbidden",
    "forbidden",
    "ok",
  ]);
  expect(await collect(owner.audit({ execution_id: id }))).toMatchObject([
    { by: "ci", action: "submit", outcome: { phase: "COMPLETED" } },
    { by: "approver-1", action: "approve", details: { args: { command } }, outcome: { exit_code: 0 } },
    { by: "ci", action: "discard", details: { paths: ["a b.txt"] } },
    { by: "ci", action: "fork" },
    { by: "owner", action: "fork" },
  ]);
});
