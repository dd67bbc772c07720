// Calls operations without HTTP, so only their own checks stand in the way.
import { expect, test } from "vitest";
import { ROLES, type Role } from "../../src/api/access.js";
import { decide } from "../../src/control/approvals.js";
import { commandExecution, readExecution, steerExecution } from "../../src/control/executions.js";
import { forkSession } from "../../src/control/fork.js";
import { listFleet, readMetrics } from "../../src/control/monitoring.js";
import { createExecution } from "../../src/control/submit.js";
import { createToken, toCaller } from "../../src/control/tokens.js";
import { LOCAL_ORG_ID } from "../../src/domain/ids.js";
import { openControl } from "../store/open.js";

const person = (name: string, role: Role, orgId = LOCAL_ORG_ID) => toCaller({ name, role, orgId });
const FORBIDDEN = { code: "forbidden" };

test("every operation turns away each role below its own before it looks at anything", async () => {
  const modules = Object.values(import.meta.glob("../../src/control/**/*.ts", { eager: true }));
  const operations = modules.flatMap(Object.entries).filter(([, it]) => typeof it === "function" && "role" in it);
  expect(operations.map(([, it]) => it)).toEqual(expect.arrayContaining([decide, createToken, forkSession]));
  for (const [name, operation] of operations) {
    for (const role of ROLES.slice(0, ROLES.indexOf(operation.role))) {
      await expect(operation(undefined, person("ci", role)), `${name} as ${role}`).rejects.toMatchObject(FORBIDDEN);
    }
  }
  // A submitter may answer their own question. `decide` itself asks more for a held call.
  expect([decide.role, createToken.role]).toEqual(["submitter", "admin"]);
});

test("a submitter cannot steer, stop, continue or fork another person's work", async () => {
  const control = await openControl();
  const [author, other] = [person("author", "submitter"), person("other", "submitter")];
  const { id, session_id } = await createExecution(control, author, { message: "Work" });
  for (const attempt of [
    () => steerExecution(control, other, id, "Stop"),
    () => commandExecution(control, other, id, "cancel"),
    () => createExecution(control, other, { message: "More", session_id }),
    () => forkSession(control, other, id),
  ]) {
    await expect(attempt()).rejects.toMatchObject(FORBIDDEN);
  }
  expect(await readExecution(control, other, id)).toMatchObject({ phase: "PENDING", last_event_id: 1 });
  expect(await commandExecution(control, author, id, "cancel")).toMatchObject({ phase: "CANCELLED" });
});

test("a request that loosens policy takes an admin, and one that names a path takes an operator", async () => {
  const control = await openControl();
  const loose = { message: "Work", agent: { policy: { default: "allow" } } };
  await expect(createExecution(control, person("ci", "approver"), loose)).rejects.toMatchObject(FORBIDDEN);
  const inPlace = { message: "Work", workspace: { path: control.home } };
  await expect(createExecution(control, person("ci", "admin", "org_other"), inPlace)).rejects.toMatchObject(FORBIDDEN);
});

test("what covers every org takes a token of the local org", async () => {
  const control = await openControl();
  for (const operation of [listFleet, readMetrics]) {
    await expect(operation(control, person("ci", "admin", "org_other"))).rejects.toMatchObject(FORBIDDEN);
  }
});
