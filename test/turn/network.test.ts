import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { configFromEnvironment } from "../../src/config/runner-config.js";
import { LOCAL_ORG_ID } from "../../src/domain/ids.js";
import { compilePolicy } from "../../src/policy/policy.js";
import { readAuditTrail } from "../../src/store/audit.js";
import { openStore } from "../../src/store/open.js";
import { hasSandbox } from "../shell/rig.js";
import { drive, sh } from "./driver.js";

test.skipIf(!hasSandbox)(
  "a host that a person grants is reached for the rest of the session, and audited",
  async () => {
    let reached = 0;
    const server = createServer((_, response) => response.end(`visit ${++reached}`));
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    const { port } = server.address();
    const host = `127.0.0.1:${port}`;
    const [curl, ask] = [sh(`curl -s --noproxy '' ${host}`), { name: "allow_host", args: { host } }];
    const steps = [[curl, curl], [ask], [ask], [curl], undefined, [sh(`curl -s ${host}`)]];
    const driver = await drive({
      agent: { sandbox: true, policy: { default: "allow" } },
      script: () => {
        const calls = steps.shift();
        return calls ? { calls } : { text: "done" };
      },
    });

    const asked = await driver.run("fetch it");
    expect(driver.lastResults()[0]).toContain(`allow_host tool and the host "${host}"`);
    expect(asked.pending_approvals).toMatchObject([{ message: expect.stringContaining(host) }]);
    const askedAgain = await driver.answer(asked, "skip");
    expect(reached).toBe(0);
    expect(await driver.answer(askedAgain, "approve")).toMatchObject({ phase: "COMPLETED" });
    await driver.restart();
    expect(await driver.run({ message: "again", session_id: asked.session_id })).toMatchObject({ phase: "COMPLETED" });
    expect(driver.lastResults()[0]).toContain("visit 2");

    const store = await openStore(configFromEnvironment({ HOLDFAST_HOME: driver.home }));
    onTestFinished(() => store.close());
    const totals = {};
    for await (const { load } of readAuditTrail(store, { orgId: LOCAL_ORG_ID })) {
      for (const { action, details } of await load()) {
        const key = `${details.host}:${details.port} ${details.verdict}`;
        if (action === "connect") totals[key] = (totals[key] ?? 0) + details.connections;
      }
    }
    expect(totals).toEqual({ [`${host} unlisted`]: 2, [`${host} allowed`]: 2 });
  },
);

test.each([
  [{ agent: { default: "allow", allow: ["fetch:https://a.test"] } }, { kind: "ask", terms: { grantable: false } }],
  [{ operator: { require_sandbox: true } }, { kind: "deny" }],
  [{ agent: { default: "deny" } }, { kind: "deny" }],
  [{ operator: { deny: ["fetch:https://a.test"] } }, { kind: "deny" }],
  [{ mode: "plan" }, { kind: "deny" }],
])("under %j, the grant of a host is judged %j", async (layers, judgement) => {
  const policy = await compilePolicy({ remembered: [], protectedPaths: [], workspaceDir: "/nowhere", ...layers });
  expect(policy.evaluate({ kind: "host", host: "a.test" })).toMatchObject(judgement);
});
