import { expect, test } from "vitest";
import { ROLES } from "../../src/api/access.js";
import { LIMITS } from "../../src/domain/limits.js";
import { buildOpenApiDocument } from "../../src/server/openapi.js";
import { readTree, tempDir } from "../support/index.js";
import { collect, OWNER_TOKEN, outcomeOf, withTemporal } from "./plane.js";

const { startPlane } = withTemporal();

const operations = Object.entries(buildOpenApiDocument().paths ?? {})
  .filter(([path]) => path.startsWith("/v1"))
  .flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({
      path,
      method: method.toUpperCase(),
      role: operation["x-role"],
    })),
  );

test("every route under /v1 needs a token, and turns away exactly the roles below its own", async () => {
  const { person, request } = await startPlane();
  const people = await Promise.all(ROLES.map((role) => person(role, role)));
  for (const [index, { path, method, role }] of operations.entries()) {
    // No hex digits, which could be the prefix of a token's id and so revoke it.
    const statusFor = async (token: string) =>
      (await request(path.replace(/{\w+}/g, "x"), { method, headers: { authorization: `Bearer ${token}` } })).status;
    const refused = await Promise.all(people.map(async ({ token }) => (await statusFor(token)) === 403));
    // There are more routes than one address may send wrong tokens.
    expect(await statusFor(index < LIMITS.rates.guessBurst ? "wrong" : ""), path).toBe(401);
    expect(refused, `${method} ${path}`).toEqual(ROLES.map((_, rank) => rank < ROLES.indexOf(role)));
    expect(method === "GET" ? ROLES : ROLES.slice(1), `${method} ${path}`).toContain(role);
  }
  const roleOf = (path: string) => operations.find((it) => it.path === path)?.role;
  expect(["/v1/tokens", "/v1/audit"].map(roleOf)).toEqual(["admin", "admin"]);
});

test("a token is shown once, is in no file or log, and stops working when revoked", async () => {
  const { owner, person, home, logged } = await startPlane();
  const ci = await person("ci", "submitter");
  expect(await ci.me()).toEqual({ name: "ci", role: "submitter", org_id: "org_local", operator: false });
  expect(await owner.me()).toEqual({ name: "owner", role: "admin", org_id: "org_local", operator: true });
  await owner.tokens.revoke(ci.tokenId.slice(0, 12));
  await expect(ci.me()).rejects.toThrow("revoked");
  const listed = await owner.tokens.list();
  expect(listed.items).toMatchObject([{ name: "ci", created_by: "owner", revoked_at: expect.any(String) }]);
  const files = [...readTree(home).values()];
  const kept = [JSON.stringify(listed), ...logged, ...files].join();
  expect([ci.tokenId, ci.token, OWNER_TOKEN].map((text) => kept.includes(text))).toEqual([true, false, false]);
});

test("an org sees and touches only its own records", async () => {
  const { owner, person, submit, hold, store } = await startPlane();
  const execution = await submit();
  const offer = await hold(execution, "git status", { suggestedRule: "git status" });
  await owner.approvals.decide(offer.id, { action: "approve", binding: offer.binding, always_allow: true });
  const open = await hold(execution, "git push");
  const agent = await owner.agents.create({ name: "fixer" });
  const instance = await owner.instances.create({ agent_id: agent.id });
  const colleague = await person("viewer-1", "viewer");
  const rule = await store.db.selectFrom("rules").select("id").executeTakeFirstOrThrow();
  const other = await person("admin-1", "admin", "org_other");

  const attempts = [
    other.executions.get(execution.id),
    collect(other.executions.events(execution.id)),
    other.executions.toolCalls(execution.id),
    other.executions.output(execution.id, offer.callId),
    other.executions.cancel(execution.id),
    other.executions.decidePlan(execution.id, { action: "approve", binding: "0" }),
    other.executions.apply(execution.id),
    other.executions.steer(execution.id, "Stop"),
    other.executions.interrupt(execution.id),
    other.sessions.get(execution.session_id),
    other.executions.list({ session_id: execution.session_id }),
    ...[{ session_id: execution.session_id }, { agent: agent.id }, { agent: "fixer" }, { agent: instance.id }].map(
      (more) => other.executions.create({ message: "Go", ...more }),
    ),
    other.approvals.get(open.id),
    other.approvals.diff(open.id),
    other.approvals.decide(open.id, { action: "approve", binding: open.binding }),
    other.agents.update(agent.id, {}),
    other.agents.delete(agent.id),
    other.instances.create({ agent_id: agent.id }),
    other.instances.update(instance.id, { name: "mine" }),
    other.rules.delete(rule.id),
    other.tokens.revoke(colleague.tokenId),
    collect(other.audit({ execution_id: execution.id })),
  ];
  expect(await Promise.all(attempts.map(outcomeOf))).toEqual(attempts.map(() => "not_found"));
  for (const { list } of [other.executions, other.approvals, other.agents, other.instances, other.rules]) {
    expect((await list()).items).toEqual([]);
  }
  expect((await collect(other.audit())).map(({ action }) => action)).toEqual(["create_token"]);
  expect(await outcomeOf(other.tokens.create({ name: "a", role: "admin", org_id: "org_local" }))).toBe("forbidden");
  expect(await outcomeOf(other.tokens.list({ org_id: "org_local" }))).toBe("forbidden");

  const theirs = await other.executions.create({ message: "Go" });
  expect(await outcomeOf(owner.executions.get(theirs.id))).toBe("not_found");
  await owner.tokens.revoke((await owner.tokens.list({ org_id: "org_other" })).items[0].id);
  expect(await outcomeOf(other.me())).toBe("unauthorized");
});

test("nobody gains an approver's or an operator's power through what they submit", async () => {
  const { owner, person } = await startPlane();
  const callers = [
    await person("ci", "submitter"),
    await person("approver-1", "approver"),
    await person("admin-1", "admin", "org_other"),
    owner,
  ];
  const [ANYONE, ADMIN, OPERATOR] = [0, 2, 3];
  const cases: [object, number][] = [
    [{ agent: { instructions: "Be brief.", sandbox: true, limits: { max_steps: 5 } } }, ANYONE],
    [{ agent: { policy: { deny: ["rm"], default: "deny", approvers: 2 } }, mode: "plan" }, ANYONE],
    [{ workspace: { repo: "https://git.invalid/a.git" }, environment: { OPENAI_API_KEY: "their-own" } }, ANYONE],
    [{ agent: { policy: { default: "allow" } } }, ADMIN],
    [{ agent: { policy: { allow: ["bash"] } } }, ADMIN],
    [{ agent: { policy: { preset: "sandbox" } } }, ADMIN],
    [{ agent: { policy: { accept_drift: true } } }, ADMIN],
    [{ agent: { sandbox: { network: true } } }, ADMIN],
    [{ mode: "work" }, ADMIN],
    [{ agent: { mcp_servers: { files: { command: "true" } } } }, OPERATOR],
    [{ agent: { mcp_servers: { files: { url: "https://mcp.invalid/" } } } }, OPERATOR],
    [{ environment: { PATH: "." } }, OPERATOR],
    [{ environment: { OPENAI_BASE_URL: "https://model.invalid/v1" } }, OPERATOR],
    [{ workspace: { path: tempDir() } }, OPERATOR],
    [{ workspace: { repo: tempDir() } }, OPERATOR],
    [{ agent_file: "/agent.yaml" }, OPERATOR],
  ];
  for (const [more, least] of cases) {
    const outcomes = await Promise.all(
      callers.map((caller) => outcomeOf(caller.executions.create({ message: "Go", ...more }))),
    );
    expect(outcomes, JSON.stringify(more)).toEqual(callers.map((_, rank) => (rank < least ? "forbidden" : "ok")));
  }

  const { agents, instances } = callers[ADMIN];
  expect(await outcomeOf(agents.create({ mcp_servers: { files: { command: "true" } } }))).toBe("forbidden");
  const { id } = await agents.create({ policy: { default: "allow" } });
  expect(await outcomeOf(agents.update(id, { mcp_servers: { files: { command: "true" } } }))).toBe("forbidden");
  expect(await outcomeOf(instances.create({ agent_id: id, variables: { BASH_ENV: "./mine.sh" } }))).toBe("forbidden");
  expect(await outcomeOf(instances.create({ agent_id: id, secrets: { GITHUB_TOKEN: "a-long-value" } }))).toBe("ok");
});

test("a submitter drives only their own work, and may run what an admin has stored", async () => {
  const { owner, person, submit } = await startPlane();
  const [ci, approver] = [await person("ci", "submitter"), await person("approver-1", "approver")];
  const theirs = await submit({ agent: { policy: { default: "allow" } } });
  for (const caller of [ci, approver]) {
    expect(await outcomeOf(caller.executions.steer(theirs.id, "Run this"))).toBe("forbidden");
    expect(await outcomeOf(caller.executions.create({ message: "Go", session_id: theirs.session_id }))).toBe(
      "forbidden",
    );
  }
  expect(await outcomeOf(ci.executions.cancel(theirs.id))).toBe("forbidden");
  expect(await outcomeOf(approver.executions.pause(theirs.id))).toBe("ok");

  await owner.agents.create({ name: "tester", policy: { allow: ["npm test"] } });
  const own = await ci.executions.create({ message: "Go", agent: "tester" });
  const goOn = () => outcomeOf(ci.executions.create({ message: "More", session_id: own.session_id }));
  expect([await outcomeOf(ci.executions.steer(own.id, "Faster")), await goOn()]).toEqual(["ok", "ok"]);
  await submit({ session_id: own.session_id, agent: { policy: { default: "allow" } } });
  expect(await goOn()).toBe("forbidden");
});
