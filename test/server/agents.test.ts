import { expect, test } from "vitest";
import { everyItem } from "../../src/client/index.js";
import { loadExecution, loadInput } from "../../src/store/executions.js";
import { readTree } from "../support/index.js";
import { collect, outcomeOf, withTemporal } from "./plane.js";

const { startPlane } = withTemporal();

test("agents are created, listed, changed and deleted, and an execution keeps the definition that it pinned", async () => {
  const { owner, submit, store } = await startPlane();
  const agent = await owner.agents.create({ name: "fixer", instructions: "First." });
  const unnamed = await owner.agents.create({});
  const execution = await submit({ agent: "fixer" });
  await submit({ agent: { name: "inline" } });
  const listed = await collect(everyItem((page) => owner.agents.list({ ...page, limit: 1 })));
  expect(listed.map(({ name }) => name).toSorted()).toEqual([unnamed.id, "fixer"]);
  expect(await outcomeOf(owner.agents.create({ name: "fixer" }))).toBe("conflict");
  expect(await outcomeOf(owner.agents.update(unnamed.id, { name: "fixer" }))).toBe("conflict");
  expect(await outcomeOf(owner.agents.create({ name: unnamed.id.slice(0, 8) }))).toBe("invalid_agent");
  expect(await outcomeOf(owner.agents.update(agent.id, { policy: { deny: ['rm "'] } }))).toBe("invalid_policy");

  await owner.agents.update(agent.id.slice(0, 12), { instructions: "Second." });
  expect(await owner.agents.get("fixer")).toMatchObject({ id: agent.id, definition: { instructions: "Second." } });
  expect((await loadInput(store, execution.id)).definition.instructions).toBe("First.");

  await owner.agents.delete(agent.id);
  expect(await outcomeOf(owner.agents.get(agent.id))).toBe("not_found");
  expect(await outcomeOf(submit({ agent: agent.id }))).toBe("not_found");
  expect(await outcomeOf(owner.agents.create({ name: "fixer" }))).toBe("ok");
});

test("only admins see an agent's MCP servers, which may hold credentials", async () => {
  const { owner, person } = await startPlane();
  const mcp_servers = { tracker: { url: "https://mcp.invalid/", headers: { authorization: "Bearer abc" } } };
  const { id } = await owner.agents.create({ instructions: "Hi.", mcp_servers });
  const viewer = await person("viewer-1", "viewer");
  expect((await owner.agents.get(id)).definition).toEqual({ instructions: "Hi.", mcp_servers });
  expect((await viewer.agents.get(id)).definition).toEqual({ instructions: "Hi." });
  expect((await viewer.agents.list()).items[0].definition).toEqual({ instructions: "Hi." });
});

test("secrets are merged by name, and are in no answer, file or log", async () => {
  const { owner, store, home, logged } = await startPlane();
  const agent = await owner.agents.create({});
  const secrets = { KEPT: "secret-value-1", DROPPED: "secret-value-2" };
  const made = await owner.instances.create({
    agent_id: agent.id,
    variables: { STAGE: "plain-value", OLD: "1" },
    secrets,
  });
  await Promise.all([
    owner.instances.update(made.id, { secrets: { ADDED: "secret-value-3" } }),
    owner.instances.update(made.id, { name: "staging", variables: { OLD: null }, secrets: { DROPPED: null } }),
  ]);
  const { items } = await owner.instances.list({ agent_id: agent.id });
  expect(items).toMatchObject([{ name: "staging", secret_names: ["ADDED", "KEPT"] }]);
  expect(items[0].variables).toEqual({ STAGE: "plain-value" });
  const { sealedSecrets } = await store.db.selectFrom("instances").selectAll().executeTakeFirstOrThrow();
  expect(store.vault.decrypt(sealedSecrets, made.id)).toEqual({ KEPT: "secret-value-1", ADDED: "secret-value-3" });

  const files = [...readTree(home).values()];
  const seen = JSON.stringify([made, items, await collect(owner.audit()), logged]) + files.join();
  expect([seen.includes("plain-value"), seen.includes("secret-value")]).toEqual([true, false]);
});

test("values that no command could receive are refused", async () => {
  const { owner, count } = await startPlane();
  const { id: agent_id } = await owner.agents.create({});
  const large = "x".repeat(60_000);
  const cases = [
    [{ variables: { "A B": "1" } }, "invalid_request"],
    [{ secrets: { A: "a\0b" } }, "invalid_request"],
    [{ variables: { A: "1" }, secrets: { A: "a-long-value" } }, "invalid_request"],
    [{ variables: { A: large, B: large, C: large } }, "too_large"],
  ] as const;
  for (const [values, code] of cases)
    expect(await outcomeOf(owner.instances.create({ agent_id, ...values }))).toBe(code);
  expect(await count("instances")).toBe(0);
});

test("what is in use cannot be deleted, and deleting an instance erases its secrets", async () => {
  const { owner, submit, complete, store } = await startPlane();
  const agent = await owner.agents.create({});
  const instance = await owner.instances.create({ agent_id: agent.id, secrets: { A: "a-long-value" } });
  const execution = await submit({ agent: instance.id });
  await expect(owner.agents.delete(agent.id)).rejects.toThrow(instance.id);
  await expect(owner.instances.delete(instance.id)).rejects.toThrow(execution.id);
  await complete(execution);
  await owner.instances.delete(instance.id);
  await owner.agents.delete(agent.id);
  expect(await outcomeOf(owner.instances.get(instance.id))).toBe("not_found");
  expect(await store.db.selectFrom("instances").select("sealedSecrets").execute()).toEqual([{ sealedSecrets: null }]);
});

test("an agent may be stored with a model that another harness claims", async () => {
  const { owner, submit } = await startPlane();
  const { id } = await owner.agents.create({ model: "cursor:composer-2" });
  expect((await submit({ agent: id })).harness).toBe("cursor");
});

test("a name is found in any letter case, unless that could mean two", async () => {
  const { owner, submit, store } = await startPlane();
  const shop = await owner.agents.create({ name: "Shop" });
  const create = (name: string) => owner.instances.create({ agent_id: "shop", name });
  const summer = await create("Été");
  expect([await owner.agents.get("SHOP"), await owner.instances.get("été")]).toMatchObject([shop, summer]);
  expect((await loadExecution(store, (await submit({ agent: "ÉTÉ" })).id)).instanceId).toBe(summer.id);

  const lower = await create("été");
  expect(await owner.instances.get("été")).toMatchObject({ id: lower.id });
  expect(await outcomeOf(submit({ agent: "ÉTÉ" }))).toBe("not_found");
});

test("an instance or a token can be given by its name, unless something else has that name too", async () => {
  const { owner, submit, store } = await startPlane();
  await owner.agents.create({ name: "shop" });
  const create = (name: string) => owner.instances.create({ agent_id: "shop", name });
  const prod = await create("prod");
  await create(prod.id);
  for (const agent of ["prod", prod.id])
    expect((await loadExecution(store, (await submit({ agent })).id)).instanceId).toBe(prod.id);
  expect(await owner.instances.update("prod", { variables: { A: "b" } })).toMatchObject({ id: prod.id });

  const twin = await create("prod");
  await expect(owner.instances.delete("prod")).rejects.toThrow(twin.id.slice(0, 12));
  expect(await outcomeOf(submit({ agent: "prod" }))).toBe("ambiguous_id");
  await owner.instances.delete(twin.id);
  expect(await owner.instances.get("prod")).toMatchObject({ id: prod.id });
  await create("shop");
  expect(await outcomeOf(submit({ agent: "shop" }))).toBe("ambiguous_id");

  const issue = () => owner.tokens.create({ name: "robot", role: "viewer" });
  const [first] = [await issue(), await issue()];
  expect(await outcomeOf(owner.tokens.revoke("robot"))).toBe("ambiguous_id");
  await owner.tokens.revoke(first.id);
  await owner.tokens.revoke("robot");
  expect((await owner.tokens.list()).items.filter(({ name, revoked_at }) => name === "robot" && !revoked_at)).toEqual(
    [],
  );
});
