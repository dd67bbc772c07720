import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { ExecutionRequest } from "../../src/api/executions.js";
import type { ApprovalFilter, ExecutionFilter } from "../../src/api/filters.js";
import { createAgent } from "../../src/control/agents.js";
import { decide, listApprovals } from "../../src/control/approvals.js";
import { deleteSession } from "../../src/control/deletion/delete-session.js";
import { commandExecution, listExecutions } from "../../src/control/executions.js";
import { createInstance } from "../../src/control/instances.js";
import { submit } from "../../src/control/submit.js";
import { ONE_PERSON } from "../../src/domain/approval.js";
import { LIMITS } from "../../src/domain/limits.js";
import { loadApproval } from "../../src/store/approvals.js";
import { writeExecution } from "../../src/store/locked-execution.js";
import { startPostgres, type TestPostgres } from "../fleet/postgres.js";
import { offer } from "../server/plane.js";
import { tempDir } from "../support/index.js";
import { OWNER, openControl } from "./open.js";

const DAY_MS = 86_400_000;

let postgres: TestPostgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.close());

describe.each(["SQLite", "Postgres"])("on %s", (database) => {
  async function open() {
    const control = await openControl(database === "Postgres" ? await postgres.createDatabase() : undefined);
    return {
      control,
      start(message: string, request: Partial<ExecutionRequest> = {}, name = OWNER.name) {
        control.advance(1);
        return submit(control, { ...OWNER, name }, { message, ...request });
      },
      hold: ({ id, session_id }, command: string) =>
        writeExecution(control.store, { executionId: id, sessionId: session_id }, (locked) =>
          offer(locked, command, ONE_PERSON),
        ),
      runs: async (filter: ExecutionFilter) =>
        (await listExecutions(control, OWNER, filter)).items.map(({ title }) => title),
      calls: async (filter: ApprovalFilter) =>
        (await listApprovals(control, OWNER, filter)).items.map(({ args }) => args.command),
    };
  }

  test("a search is plain text in any letter case, anywhere in the task", async () => {
    const { start, runs } = await open();
    const cases = {
      "Größe ändern": ["GRÖSSE", "gro\u0308ße ÄNDERN"],
      "Исправить ВХОД": ["исправить вход"],
      "ΟΔΟΣΤΡΩΜΑ İstanbul": ["οδος", "istanbul"],
      "100% done": ["%", "0% D"],
      snake_case: ["_", "e_c"],
      "it's C:\\temp!": ["'", "\\", "p!"],
      "a\0b": ["A\0B"],
    };
    for (const task of [...Object.keys(cases), "100 done, snake-case"]) await start(task);
    await start(`Long ${"x".repeat(50_000)} the very\n  end`);
    for (const [task, searches] of Object.entries(cases))
      for (const q of searches) expect(await runs({ q }), q).toEqual([task]);
    expect(await runs({ q: " Very End " })).toEqual([expect.stringMatching(/^Long/)]);
    expect(await runs({ q: "owner" })).toEqual([]);
    expect(await runs({ q: " " })).toHaveLength(9);
  });

  test("words are found in any order and in any of a run's texts, and a pasted sentence as it stands", async () => {
    const { start, hold, runs, calls } = await open();
    const [seven, seventeen] = ["Ticket 7: fix the login page", "Ticket 17: fix the logout of 修复登录"];
    const first = await start(seven, { workspace: { repo: "https://git.example.com/acme/shop.git" } });
    await hold(first, "npm publish");
    await hold(first, "rm -r dist");
    await start(seventeen);
    expect(await runs({ q: "FIX ticket" })).toEqual([seventeen, seven]);
    for (const q of ["login fix", "publish shop login", "ticket 7", "et 7: f"])
      expect(await runs({ q }), q).toEqual([seven]);
    expect(await runs({ q: "登录 修复" })).toEqual([seventeen]);
    expect(await runs({ q: "login logout" })).toEqual([]);
    expect([await calls({ q: "publish login" }), await calls({ q: "publish dist" })]).toEqual([["npm publish"], []]);

    const words = Array.from({ length: LIMITS.api.searchWords + 1 }, (_, index) => `word${index}`);
    await start(words.join(" "));
    expect(await runs({ q: words.join(" ") })).toHaveLength(1);
    expect(await runs({ q: words.reverse().join(" ") })).toHaveLength(0);
    expect(await runs({ q: words.slice(1).join(" ") })).toHaveLength(1);
  });

  test("a secret in a task cannot be guessed by searching, and a deleted session leaves no text", async () => {
    const { control, start, hold, runs } = await open();
    const agent = await createAgent(control, OWNER, { name: "deployer" });
    const { id } = await createInstance(control, OWNER, { agent_id: agent.id, secrets: { KEY: "hunter2-hunter2" } });
    const run = await start("Log in with hunter2-hunter2", { agent: id });
    await hold(run, "make login");
    expect([(await runs({ q: "log in" })).length, await runs({ q: "hunter" })]).toEqual([1, []]);

    await control.store.write(({ db, now }) => db.updateTable("executions").set({ endedAt: now }).execute());
    await deleteSession(control, OWNER, run.session_id);
    expect(await control.store.db.selectFrom("searchTexts").selectAll().execute()).toEqual([]);
  });

  test("runs and waiting calls are found by command, repository, branch, person, state and date", async () => {
    const { control, start, hold, runs, calls } = await open();
    const top = join(tempDir({ "Shop/web/index.html": "" }), "Shop");
    execFileSync("git", ["init", "--quiet", "--initial-branch=fix/Login", top]);
    const local = await start("Local", { workspace: { path: join(top, "web") } }, "Zoë");
    const edited = await hold(local, "npm test");
    await hold(local, "rm -r dist");
    control.advance(DAY_MS);
    const repo = "https://user:secret@git.example.com/acme/billing.git";
    const cloned = await start("Cloned", { workspace: { repo, ref: "main" } });
    await hold(cloned, "make release");
    await commandExecution(control, OWNER, (await start("Empty")).id, "cancel");

    expect(local).toMatchObject({ repository: top, branch: "fix/Login" });
    expect((await listApprovals(control, OWNER, { q: "make" })).items).toMatchObject([
      { repository: "https://git.example.com/acme/billing.git", branch: "main" },
    ]);
    for (const filter of [
      { q: "shop/WEB" },
      { repository: "SHOP" },
      { branch: "FIX/login" },
      { person: "ZOË" },
      { before: "2030-01-02" },
    ]) {
      expect(await runs(filter)).toEqual(["Local"]);
      expect(await calls(filter)).toEqual(["npm test", "rm -r dist"]);
    }
    for (const filter of [{ q: "secret" }, { branch: "fix" }, { repository: "shop", branch: "main" }])
      expect([await runs(filter), await calls(filter)]).toEqual([[], []]);
    expect(await runs({ since: "2030-01-01T12:00:00-05:00" })).toEqual(["Empty", "Cloned"]);
    expect(await runs({ phase: ["FAILED", "CANCELLED"] })).toEqual(["Empty"]);
    expect([await runs({ q: "RM -R" }), await calls({ q: "RM -R" })]).toEqual([["Local"], ["rm -r dist"]]);
    expect([await calls({ reason: "policy", q: "acme" }), await calls({ reason: "question" })]).toEqual([
      ["make release"],
      [],
    ]);

    const { binding } = await loadApproval(control.store, edited);
    await decide(control, OWNER, edited, { action: "approve", binding, args: { command: "yarn check" } });
    expect([await runs({ q: "npm test" }), await runs({ q: "yarn" })]).toEqual([["Local"], ["Local"]]);
    expect(await calls({ q: "npm test" })).toEqual([]);
  });

  test("the pages of a search hold each match once", async () => {
    const { control, start } = await open();
    for (const number of [1, 2, 3, 4, 5, 6]) await start(`${number % 2 ? "Odd" : "Even"} ${number}`);
    const first = await listExecutions(control, OWNER, { q: "odd", limit: 2 });
    const second = await listExecutions(control, OWNER, { q: "odd", limit: 2, cursor: first.next_cursor });
    expect([...first.items, ...second.items].map(({ title }) => title)).toEqual(["Odd 5", "Odd 3", "Odd 1"]);
    expect(second.next_cursor).toBeNull();
  });
});
