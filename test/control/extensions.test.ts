// On Postgres, since the other tests use SQLite.
import { afterAll, beforeAll, expect, test } from "vitest";
import { createClient } from "../../src/client/index.js";
import { read } from "../e2e/support.js";
import {
  call,
  extension,
  FREELY,
  manage,
  outputsOf,
  processesOf,
  type Stack,
  saying,
  sh,
  startStack,
} from "../extensions/fixtures.js";
import { query, startPostgres, type TestPostgres } from "../fleet/postgres.js";
import { waitFor } from "../support/index.js";

const agent = { extensions: true, ...FREELY };
const say = call("say");
const [one, two] = [saying("one"), saying("two")];
let postgres: TestPostgres;
let databaseUrl: string;
let stack: Stack;

beforeAll(async () => {
  postgres = await startPostgres();
  databaseUrl = await postgres.createDatabase();
  stack = await startStack({ env: { HOLDFAST_DATABASE_URL: databaseUrl } });
});
afterAll(() => Promise.resolve(stack?.close()).finally(() => postgres?.close()));

const clientOf = async (role, org_id?) =>
  createClient({
    url: stack.url,
    token: (await stack.client.tokens.create({ name: `${role}-1`, role, org_id })).token,
  });

test("a promoted extension reaches the agent's other sessions, each execution of which keeps the revision it began with", async () => {
  const { id: agentId } = await stack.client.agents.create({ name: "writer", ...agent });
  const { session_id } = await stack.work({ agent }, one.define, one.activate);
  const promoted = await stack.cli(["extensions", "promote", "text.tools", "writer", "--json"]);
  expect(JSON.parse(promoted.stdout)).toMatchObject({ owner_id: agentId, state: "active", revision: one.revision });
  const pinned = await stack.begin({ agent: "writer" }, manage("delete"), sh("true"), say);
  await stack.waitForApprovals(pinned.id);

  const own = { owner_id: session_id, id: "text.tools" };
  const promote = ({ revision }) => stack.client.extensions.promote(own, { agent: "writer", revision });
  await stack.work({ session_id }, two.define);
  await expect(promote(two)).rejects.toMatchObject({ code: "conflict" });
  await stack.work({ session_id }, two.activate);
  await promote(two);
  expect(outputsOf(await stack.work({ agent: "writer" }, say))).toEqual(["two"]);
  const outputs = outputsOf(await stack.approveUntil(pinned.id));
  expect([outputs[0], outputs[2]]).toEqual([expect.stringContaining("no extension text.tools of its own"), "one"]);

  await stack.client.extensions.delete(own);
  const rollBack = () => stack.client.extensions.rollback({ ...own, owner_id: agentId }, { to: one.revision });
  await rollBack();
  await expect(rollBack()).rejects.toMatchObject({ code: "conflict" });
  expect(outputsOf(await stack.work({ agent: "writer" }, say))).toEqual(["one"]);
  await stack.client.agents.delete(agentId);
  await waitFor("the revisions to be collected", async () => {
    return (await query(databaseUrl, "select 1 from extension_revisions")).length === 0;
  });
}, 240_000);

test.runIf(process.platform === "linux").each(["stop", "safe mode"])(
  "%s returns once a running call's processes are gone, and bars the calls that follow",
  async (how) => {
    const waiter = extension(
      `export const say = () => "back";
      export const linger = async (_, { workspace }) => {
        await workspace.write("started", ${JSON.stringify(how)});
        await new Promise((done) => setTimeout(done, 500_000));
      };`,
      { rights: { workspace: "write" }, limits: { wall_seconds: 600 } },
    );
    const { id, session_id } = await stack.begin({ agent }, waiter.define, waiter.activate, call("linger"), say);
    await stack.approveUntil(id, () => read(stack, "started") === how);
    const own = { owner_id: session_id, id: waiter.id };
    const { extensions } = stack.client;
    expect(processesOf(stack.home)).not.toEqual([]);
    await (how === "stop" ? extensions.stop(own) : extensions.setSafeMode(true));
    expect(processesOf(stack.home)).toEqual([]);
    expect(outputsOf(await stack.waitForPhase(id, "COMPLETED")).slice(2)).toEqual([
      "The extension was stopped.",
      expect.stringMatching(how === "stop" ? /has been stopped/ : /Safe mode is on/),
    ]);

    await (how === "stop" ? extensions.start(own) : extensions.setSafeMode(false));
    expect(outputsOf(await stack.work({ session_id }, say))).toEqual(["back"]);
  },
);

test("people can change only what their role and org allow, and cannot start what was never approved", async () => {
  const { session_id } = await stack.work({ agent }, one.define, saying("x", { id: "other" }).define);
  const own = { owner_id: session_id, id: "text.tools" };
  const [submitter, approver] = [await clientOf("submitter"), await clientOf("approver")];
  const outsider = await clientOf("admin", "org_other");
  const attempts = await Promise.allSettled([
    ...[submitter.extensions.stop(own), submitter.extensions.delete(own), approver.extensions.setSafeMode(false)],
    ...[outsider.extensions.source(own, one.revision), outsider.extensions.stop(own)],
    ...[approver.extensions.start(own), approver.extensions.rollback(own)],
  ]);
  expect(attempts.map(({ reason }) => reason?.code)).toEqual([
    ...["forbidden", "forbidden", "forbidden", "not_found", "not_found", "conflict", "conflict"],
  ]);
  expect((await outsider.extensions.list()).items).toEqual([]);

  const first = await submitter.extensions.list({ owner_id: session_id, limit: 1 });
  const second = await submitter.extensions.list({ owner_id: session_id, cursor: first.next_cursor });
  expect([...first.items, ...second.items].map(({ id, state }) => `${id} ${state}`)).toEqual([
    "other draft",
    "text.tools draft",
  ]);
  await approver.extensions.delete(own);
  const trail = [];
  for await (const entry of stack.client.audit()) trail.push(entry);
  expect(trail.at(-1)).toMatchObject({ by: "approver-1", action: "delete_extension" });
});
