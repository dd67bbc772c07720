// Requests to a control plane.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { expect } from "vitest";
import { outputBlobKey } from "../../../src/store/blobs/blobs.js";
import { OWNER_TOKEN, type Plane, withTemporal } from "../../server/plane.js";
import { afterThisTest, waitFor } from "../../support/index.js";
import {
  countFiller,
  cut,
  filler,
  keyed,
  nest,
  refused,
  refusedBody,
  sized,
  type Trial,
  type Trials,
  times,
} from "../trial.js";

const { startPlane } = withTemporal();

const onPlane =
  (makeTrial: (plane: Plane) => Trial): Trial =>
  async (limit) =>
    makeTrial(await startPlane())(limit);

const refusedOnPlane = (refusal: string | RegExp, attempt: (plane: Plane, size: number) => unknown, sizes = {}) =>
  onPlane((plane) => refused(refusal, (size) => attempt(plane, size), sizes));

const inSubmit = (refusal: string | RegExp, make: (size: number) => object, sizes = {}) =>
  refusedOnPlane(refusal, (plane, size) => plane.submit(make(size)), sizes);

/** Throws the status, code and detail of a refusal. */
async function send({ request }: Plane, path: string, init?: RequestInit) {
  const response = await request(path, init);
  const reply = await response.json();
  if (!response.ok) throw new Error(`${response.status} ${reply.code} ${reply.detail}`);
  return reply;
}

const post = (plane: Plane, path: string, body: unknown, headers = {}) =>
  send(plane, path, { method: "POST", body: JSON.stringify(body), headers });

const schedule = (plane: Plane, more: object) =>
  post(plane, "/v1/schedules", { name: "daily", cron: "0 0 1 1 *", request: { message: "Go" }, ...more });

async function holdCommands(plane: Plane, commands: string[]) {
  const execution = await plane.submit();
  for (const command of commands) await plane.hold(execution, command);
  return execution;
}

/** What a receiver is sent about one held command. */
async function receiveNotice(command: string, format: "json" | "slack") {
  let notice: unknown;
  const server = createServer(async (request, response) => {
    notice = await json(request);
    response.end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  afterThisTest(() => server.close().closeAllConnections());
  const receiver = { url: `http://127.0.0.1:${server.address().port}`, secret: `whsec_${"a".repeat(32)}`, format };
  await holdCommands(await startPlane({ operator: { webhooks: [receiver] } }), [command]);
  return waitFor("a notice", () => notice);
}

export const REQUESTS: Trials = {
  "api.bodyBytes": onPlane(({ url }) =>
    refusedBody(/^413 .*too_large/, { url: `${url}/v1/executions`, token: OWNER_TOKEN, json: { message: "a" } }),
  ),
  "api.bodyDepth": inSubmit("nested over 64", (size) => ({
    output_schema: { const: nest(size - 2, 0, (inner) => [inner]) },
  })),
  "api.bodyValues": inSubmit(
    "over 50,000 keys and items",
    (size) => ({ output_schema: { const: times(size, () => 0) } }),
    { margin: 20 },
  ),
  "api.idempotencyKeyChars": refusedOnPlane(/400 invalid_request .*idempotency-key/, (plane, size) =>
    post(plane, "/v1/executions", { message: "a" }, { "idempotency-key": filler(size) }),
  ),
  "api.searchChars": refusedOnPlane(/400 invalid_request .*q/, (plane, size) =>
    send(plane, `/v1/executions?q=${"a".repeat(Math.min(size, 10_000))}`),
  ),
  "api.tokenNameChars": refusedOnPlane(/400 invalid_request .*name/, (plane, size) =>
    post(plane, "/v1/tokens", { name: filler(size), role: "viewer" }),
  ),
  "api.pageItems": refusedOnPlane(/400 invalid_request .*limit/, (plane, size) =>
    send(plane, `/v1/executions?limit=${size}`),
  ),
  "api.defaultPageItems": onPlane((plane) =>
    cut(
      async (size) => {
        const { id } = await holdCommands(plane, times(size, String));
        return (await send(plane, `/v1/approvals?execution_id=${id}`)).items.length;
      },
      { far: 4 },
    ),
  ),
  "api.outputPageBytes": refusedOnPlane(/400 invalid_request .*limit/, async (plane, size) => {
    const execution = await plane.submit();
    const { callId } = await plane.hold(execution, "ls");
    await send(plane, `/v1/executions/${execution.id}/tool_calls/${callId}/output?limit=${size}`);
  }),
  "api.defaultOutputPageBytes": onPlane((plane) =>
    cut(async (size) => {
      const execution = await plane.submit();
      const { callId } = await plane.hold(execution, "ls");
      await plane.store.blobs.put(outputBlobKey(execution.session_id, callId), [filler(size)]);
      return (await send(plane, `/v1/executions/${execution.id}/tool_calls/${callId}/output`)).text.length;
    }),
  ),
  "api.instanceValuesBytes": refusedOnPlane(
    "413 too_large",
    async (plane, size) => {
      const { id } = await post(plane, "/v1/agents", { definition: { name: `agent-${size}` } });
      // Each is 1 KiB as JSON.
      const variables = keyed(size / 1024, filler(1013), (index) => `V${1000 + index}`);
      await post(plane, "/v1/instances", { agent_id: id, name: `instance-${size}`, variables });
    },
    { margin: 1024 },
  ),

  "executions.messageChars": inSubmit("message", (size) => ({ message: filler(size) }), { far: 2 }),
  "executions.echoedMessageChars": onPlane((plane) =>
    cut(async (size) => {
      const { id } = await plane.submit({ message: filler(size) });
      for await (const event of plane.owner.executions.events(id)) return countFiller(event.text);
    }),
  ),
  "executions.attachments": inSubmit("attachments", (size) => ({
    attachments: times(size, (index) => ({ name: `${index}.txt`, media_type: "text/plain", base64: "YQ==" })),
  })),
  "executions.locationChars": inSubmit("agent_file", (size) => ({ agent: {}, agent_file: "/".padEnd(size, "a/") })),
  "executions.variableChars": inSubmit("environment", (size) => ({ environment: { OPENAI_API_KEY: filler(size) } })),
  "executions.outputSchemaChars": inSubmit("longer than 100000", (size) => ({
    output_schema: sized(size, (description) => ({ description })),
  })),
  "executions.commentChars": refusedOnPlane("comment", async (plane, size) => {
    const { id, binding } = await plane.hold(await plane.submit(), "ls");
    await plane.owner.approvals.decide(id, { action: "reject", binding, comment: filler(size) });
  }),
  "executions.shownCalls": onPlane((plane) =>
    cut(
      async (size) => {
        const { tool_calls } = await plane.owner.executions.get((await holdCommands(plane, times(size, String))).id);
        expect(tool_calls.at(-1).args.command).toBe(String(size - 1));
        return tool_calls.length;
      },
      { far: 3 },
    ),
  ),
  "executions.shownCallChars": onPlane((plane) =>
    cut(async (size) => {
      const execution = await plane.owner.executions.get((await holdCommands(plane, [filler(size)])).id);
      expect(execution.pending_approvals[0].args.command).toHaveLength(size);
      return countFiller(execution.tool_calls[0].args.command);
    }),
  ),

  "schedules.nameChars": refusedOnPlane(/400 invalid_request .*name/, (plane, size) =>
    schedule(plane, { name: "a".repeat(size) }),
  ),
  "schedules.cronChars": refusedOnPlane(/400 invalid_request .*cron/, (plane, size) =>
    schedule(plane, { cron: `0${" ".repeat(size - 8)}0 1 1 *` }),
  ),

  "webhooks.messageChars": cut(
    async (size) => countFiller((await receiveNotice(filler(size), "json")).data.approvals[0].message),
    { margin: 20 },
  ),
  "webhooks.slackMessageChars": cut(
    async (size) => countFiller(JSON.stringify(await receiveNotice(filler(size), "slack"))),
    { margin: 100 },
  ),
};
