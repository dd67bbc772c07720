import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import { expect, test } from "vitest";
import { noticeSchema } from "../../src/api/webhooks.js";
import { LIMITS } from "../../src/domain/limits.js";
import { recordEnding } from "../../src/store/phases.js";
import { afterThisTest, waitFor } from "../support/index.js";
import { type Plane, withTemporal } from "./plane.js";

const { startPlane } = withTemporal();

const secret = `whsec_${Buffer.alloc(32, 7).toString("base64")}`;

async function startReceiver(
  answer: (response: ServerResponse, count: number) => unknown = (response) => response.end(),
) {
  const requests: { headers: Record<string, string>; body: string }[] = [];
  const server = createServer(async (request, response) => {
    answer(response, requests.push({ headers: request.headers as Record<string, string>, body: await text(request) }));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  afterThisTest(() => server.close().closeAllConnections());
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/private-path`,
    requests,
    received: (count: number) => waitFor(`${count} requests`, () => requests.length >= count && requests),
  };
}

const drained = (plane: Plane) => waitFor("the outbox to empty", async () => (await plane.count("outbox")) === 0);

test("waiting and ended are announced, and the scheme's own library accepts their signatures", async () => {
  const { url, received } = await startReceiver();
  const plane = await startPlane({ operator: { public_url: "https://holdfast.example", webhooks: [{ url, secret }] } });
  const execution = await plane.submit();
  const offer = await plane.hold(execution, "git push é");
  await received(1);
  await plane.complete(execution);
  const requests = await received(2);
  expect(
    requests.map(({ body, headers }) => noticeSchema.parse(new Webhook(secret).verify(body, headers))),
  ).toMatchObject([
    {
      type: "execution.waiting",
      data: {
        url: `https://holdfast.example/#/inbox/${offer.id}`,
        approvals: [{ id: offer.id, message: "Execute command: git push é" }],
      },
    },
    { type: "execution.ended", data: { execution: { id: execution.id, phase: "COMPLETED" }, approvals: [] } },
  ]);
  expect(requests[0].body).not.toContain(offer.binding);
});

test("the notice of an ending carries its result, whole up to a limit, and as plain text in the Slack format", async () => {
  const [json, slack] = [await startReceiver(), await startReceiver()];
  const plane = await startPlane({
    operator: {
      webhooks: [
        { url: json.url, secret },
        { url: slack.url, format: "slack" },
      ],
    },
  });
  const results = [
    "<!here> Fixed.",
    "x".repeat(LIMITS.webhooks.resultChars),
    "x".repeat(50 * LIMITS.webhooks.resultChars),
  ];
  for (const [index, result] of results.entries()) {
    await plane.asWorker(await plane.submit(), (locked) => recordEnding(locked, { phase: "COMPLETED", result }));
    await Promise.all([json.received(index + 1), slack.received(index + 1)]);
  }
  const [short, whole, shortened] = json.requests.map(({ body }) => noticeSchema.parse(JSON.parse(body)).data.result);
  expect([short, whole]).toEqual(results.slice(0, 2));
  expect(shortened.replace(/\n.*left out.*\n/, "")).toBe(whole);
  expect(JSON.parse(slack.requests[0].body).blocks.at(-1).text).toMatchObject({
    type: "plain_text",
    text: "&lt;!here&gt; Fixed.",
  });
});

test("a receiver hears only of its own org and its chosen events", async () => {
  const [ours, theirs] = [await startReceiver(), await startReceiver()];
  const webhooks = [
    { url: ours.url, secret, events: ["ended" as const] },
    { url: theirs.url, secret, org_id: "org_other" },
  ];
  const plane = await startPlane({ operator: { webhooks } });
  const [own, other] = [
    await plane.submit(),
    await (await plane.person("ci", "submitter", "org_other")).executions.create({ message: "Go" }),
  ];
  await plane.hold(own, "git push");
  await drained(plane);
  await Promise.all([own, other].map(plane.complete));
  await drained(plane);
  const heardBy = ({ requests }) =>
    requests.map(({ body }) => JSON.parse(body)).map(({ type, data }) => [type, data.execution.id]);
  expect([heardBy(ours), heardBy(theirs)]).toEqual([[["execution.ended", own.id]], [["execution.ended", other.id]]]);
});

test("a failed delivery is retried under the same id, by the next control plane too, and no redirect is followed", async () => {
  const elsewhere = await startReceiver();
  let isUp = false;
  const { url, received } = await startReceiver((response) =>
    response.writeHead(isUp ? 204 : 307, { location: elsewhere.url }).end(),
  );
  const operator = { webhooks: [{ url, secret }] };
  const first = await startPlane({ operator });
  await first.complete(await first.submit());
  await waitFor("the failure", () => first.logged.some((line) => line.includes("HTTP 307")));
  await first.stop();
  isUp = true;
  await drained(await startPlane({ operator, home: first.home }));
  expect(new Set((await received(2)).map(({ headers, body }) => headers["webhook-id"] + body)).size).toBe(1);
  expect(elsewhere.requests).toEqual([]);
  expect(first.logged.join()).not.toContain("private-path");
});

test("a message is given up at once on 410, and otherwise after a day", async () => {
  const gone = await startReceiver((response) => response.writeHead(410).end());
  const failing = await startReceiver((response) => response.writeHead(429, { "retry-after": "600" }).end());
  const plane = await startPlane({ operator: { webhooks: [gone, failing].map(({ url }) => ({ url, secret })) } });
  await plane.complete(await plane.submit());
  await waitFor("the wait that was asked for", () => plane.logged.some((line) => line.includes('"retry_ms":600000')));
  await waitFor("only that message to be left", async () => (await plane.count("outbox")) === 1);
  plane.clock.aheadMs = 25 * 3_600_000;
  await drained(plane);
  expect([gone.requests.length, failing.requests.length]).toEqual([1, 2]);
  expect(plane.logged.filter((line) => line.includes("outbox.given_up"))).toHaveLength(2);
});

test("a receiver that never answers holds up neither signals nor other receivers", async () => {
  const [silent, prompt] = [await startReceiver(() => {}), await startReceiver()];
  const plane = await startPlane({ operator: { webhooks: [silent, prompt].map(({ url }) => ({ url, secret })) } });
  for (let index = 0; index < 40; index++) await plane.complete(await plane.submit());
  await prompt.received(40);
  await waitFor("only the silent receiver's messages to be left", async () => (await plane.count("outbox")) === 40);
  expect(silent.requests.length).toBeLessThan(40);
});

test("in the Slack format, a command can neither mention, link, hide nor overflow", async () => {
  const { url, received } = await startReceiver();
  const plane = await startPlane({ operator: { webhooks: [{ url, format: "slack" }] } });
  const execution = await plane.submit({ message: "<!here> *now*" });
  const offer = await plane.hold(execution, `echo <!channel> <https://a.example|b> \u202e${"&".repeat(5000)}`);
  const [{ body }] = await received(1);
  const { text: headline, blocks } = JSON.parse(body);
  expect(headline).toBe(`Holdfast ${execution.id} is waiting for approval ${plane.url}/#/inbox/${offer.id}`);
  expect(blocks[1].text).toEqual({ type: "plain_text", emoji: false, text: "Task: &lt;!here&gt; *now*" });
  expect(blocks[2].text.type).toBe("plain_text");
  expect(blocks[2].text.text).toMatch(
    /^Execute command: echo &lt;!channel&gt; &lt;https:\S+&gt; ⟨U\+202E⟩(&amp;)+\n\[cut short/,
  );
  expect(blocks[2].text.text.length).toBeLessThanOrEqual(3000);
});

test("a receiver that answers without end is heard to its status, and hung up on", async () => {
  let isClosed = false;
  const { url } = await startReceiver((response) => {
    const talk = (): void => void response.write("x".repeat(65_536), (error) => error || setImmediate(talk));
    response.once("close", () => {
      isClosed = true;
    });
    talk();
  });
  const plane = await startPlane({ operator: { webhooks: [{ url }] } });
  await plane.complete(await plane.submit());
  await waitFor("the connection to close", () => isClosed);
  await drained(plane);
  expect(plane.logged.filter((line) => line.includes("outbox.retrying") && line.includes("webhook:"))).toEqual([]);
});
