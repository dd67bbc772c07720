import { expect, test } from "vitest";
import { problemSchema } from "../../src/api/common.js";
import { executionRequestSchema } from "../../src/api/executions.js";
import { LIMITS } from "../../src/domain/limits.js";
import { withoutNulls } from "../../src/server/http/json-body.js";
import { withTemporal } from "./plane.js";

const { startPlane } = withTemporal();

const post = (body: unknown, more = {}) => ({
  method: "POST",
  body: typeof body === "object" && body?.constructor === Object ? JSON.stringify(body) : body,
  ...more,
});
const task = (more: object) => post({ message: "Fix it", ...more });
const oversized = () => Buffer.alloc(LIMITS.api.bodyBytes + 1, " ");
const E = "/v1/executions";

test("bad input gets a problem document that names its cause, and creates nothing", async () => {
  const { request, count } = await startPlane();
  const cases: [string, object, string, string][] = [
    [E, { headers: { authorization: "" } }, "unauthorized", "Authorization: Bearer"],
    [E, { headers: { authorization: "Bearer wrong" } }, "unauthorized", "HOLDFAST_TOKEN"],
    ["/v1/nothing", {}, "not_found", "no route"],
    ["/nothing", post({}), "not_found", "no route"],
    [E, { method: "DELETE" }, "method_not_allowed", "use GET or POST"],
    ["/healthz", post({}), "method_not_allowed", "use GET"],
    [E, post('{"message": "a" "b"}'), "invalid_request", "not valid JSON at position 16"],
    [E, post(""), "invalid_request", "needs a JSON body"],
    [E, post("[]"), "invalid_request", "found a list"],
    [E, post(Buffer.from('{"message":"caf\xe9"}', "latin1")), "invalid_request", "not UTF-8"],
    [E, post("message=a", { headers: { "content-type": "text/plain" } }), "unsupported_media_type", "application/json"],
    [
      E,
      post(`{"message":"a","output_schema":{"a":${"[".repeat(1e5)}${"]".repeat(1e5)}}}`),
      "invalid_request",
      "nested",
    ],
    [E, post(oversized()), "too_large", "16 MiB"],
    [E, post(ReadableStream.from([oversized()]), { duplex: "half" }), "too_large", "16 MiB"],
    [E, post({}), "invalid_request", "message: This key is missing"],
    [E, post({ message: null }), "invalid_request", "message: This key is missing"],
    [E, post({ message: " \n" }), "invalid_request", "empty"],
    [E, post({ mesage: "a" }), "invalid_request", 'the nearest is "message"'],
    [E, task({ agent: { polcy: {} } }), "invalid_agent", 'agent.polcy: Unknown key; the nearest is "policy"'],
    [E, task({ agent: { policy: { allow: ['git "status'] } } }), "invalid_policy", "policy.allow[0]"],
    [E, task({ agent: "agt_0000" }), "not_found", "no agent"],
    [E, task({ model: "acme:large" }), "unknown_provider", "acme"],
    [E, task({ session_id: "ses_0000" }), "not_found", "no session"],
    [E, task({ workspace: { path: "relative" } }), "invalid_workspace", "absolute"],
    [`${E}/aex_0000`, {}, "not_found", "holdfast list"],
    [`${E}/%25`, {}, "not_found", "no execution"],
    [`${E}/%E0%A4%A`, {}, "not_found", "no execution"],
    [`${E}/aex_0000/events`, {}, "not_found", "no execution"],
    [`${E}/aex_0000/events`, { headers: { "last-event-id": "-1" } }, "invalid_request", "last-event-id"],
    [`${E}?limit=0`, {}, "invalid_request", "limit: Must be at least 1"],
    [`${E}?limit=many`, {}, "invalid_request", "limit"],
    [`${E}?phase=done`, {}, "invalid_request", "COMPLETED"],
    [`${E}?cursor=junk`, {}, "invalid_request", "cursor"],
    ["/v1/audit?since=yesterday", {}, "invalid_request", "since"],
    ["/v1/approvals/apr_0/decision", post({ action: "approve" }), "invalid_request", "binding"],
    ["/v1/tokens", post({ name: "Owner", role: "viewer" }), "invalid_request", "reserved"],
    ["/v1/agents", post({ definition: { model: "acme:large" } }), "unknown_provider", "acme"],
  ];
  for (const [path, init, code, cause] of cases) {
    const response = await request(path, init);
    const problem = problemSchema.parse(await response.json());
    expect.soft(problem, path).toMatchObject({ code, status: response.status, detail: expect.stringContaining(cause) });
    expect.soft(problem.detail).toMatch(/^[^\n]{10,400}\.$/);
    expect.soft(response.headers.get("content-type")).toBe("application/problem+json");
  }
  for (const table of ["executions", "sessions", "agents", "instances", "outbox", "tokens"] as const) {
    expect(await count(table), table).toBe(0);
  }
});

test("a body with a byte-order mark, and one of 3 MB, are read like any other", async () => {
  const { request, submit } = await startPlane();
  expect((await request(E, post('\ufeff{\r\n"message": "a"\r\n}'))).status).toBe(201);
  expect((await submit({ message: "x".repeat(3_000_000) })).phase).toBe("PENDING");
});

test("a field that is null counts as left out, and a null that is data is kept", async () => {
  const { owner, submit, hold } = await startPlane();
  const execution = await submit({
    session_id: null,
    workspace: { path: null, repo: "https://git.invalid/app", ref: null },
    agent: { model: null, policy: { allow: null }, mcp_servers: { files: { command: "serve", args: null } } },
  });
  const { id, binding } = await hold(execution, "git push");
  const decided = await owner.approvals.decide(id, { action: "skip", binding, comment: null, args: null });
  expect(decided.state).toBe("skipped");

  const request = { message: "a", output_schema: { const: null }, model: null };
  expect(withoutNulls(executionRequestSchema, request)).toStrictEqual({ message: "a", output_schema: { const: null } });
});

test("an unforeseen failure is logged under the request's id, and its text is not sent", async () => {
  const { request, submit, store, logged } = await startPlane();
  const { id } = await submit();
  await store.write((tx) => tx.db.updateTable("executions").set({ usage: "not JSON" }).execute());
  const response = await request(`${E}/${id}`);
  const requestId = response.headers.get("x-request-id");
  expect(await response.json()).toMatchObject({
    status: 500,
    detail: `The control plane failed; its log has the cause under request ${requestId}.`,
  });
  expect(logged.find((line) => line.includes("request.failed"))).toMatch(new RegExp(`${requestId}.*SyntaxError`));
});
