import { afterAll, beforeAll, expect, test } from "vitest";
import { checkChat } from "../../../src/cli/diagnostics/chat-check.js";
import { LIMITS } from "../../../src/domain/limits.js";
import { recordEnding } from "../../../src/store/phases.js";
import { waitFor } from "../../support/index.js";
import { type Plane, withTemporal } from "../plane.js";
import { findButton, listLabels, type NtfyServer, press, startNtfy } from "./ntfy-server.js";

const { startPlane } = withTemporal();
let ntfy: NtfyServer;
beforeAll(async () => {
  ntfy = await startNtfy();
});
afterAll(() => ntfy.kill());

async function startWithPhones(people: string[], server = ntfy) {
  const phones = people.map(() => server.subscribe());
  const options = {
    operator: { ntfy: people.map((person, index) => ({ url: server.url, person, topic_env: `TOPIC_${index}` })) },
    environment: Object.fromEntries(phones.map(({ topic }, index) => [`TOPIC_${index}`, topic])),
  };
  return { plane: await startPlane(options), phones, options };
}

const ALREADY = "409 This is already approved, by owner.";

const drained = (plane: Plane) => waitFor("the outbox to empty", async () => (await plane.count("outbox")) === 0);

test("a press decides as the topic's person, once, and the message then says so", async () => {
  const { plane, phones } = await startWithPhones(["owner"]);
  const [phone] = phones;
  const command = String.raw`printf 'a\n' && echo "=?UTF-8?B?aGk=?=" **é** {{.x}}${"\n"}In: /elsewhere`;
  const offer = await plane.hold(await plane.submit(), command, {
    exhibits: [{ title: "Pushes", format: "text", text: "To origin\nHeld: main" }],
  });
  const message = await phone.shown(offer.id);
  expect(message).toMatchObject({ title: "Run this command?", priority: 4, click: `${plane.url}/#/inbox/${offer.id}` });
  expect(message).not.toHaveProperty("content_type");
  expect(message.message.split("\n")).toEqual([
    ...command.split("\n").map((line) => `│ ${line}`),
    ...["Pushes:", "│ To origin", "│ Held: main"],
    "In: a workspace of its own",
    "Held: No rule allows it.",
    "Task: Fix it",
  ]);
  expect(listLabels(message)).toEqual(["Approve", "Skip", "Reject"]);

  const approve = findButton(message, "Approve");
  expect((await plane.request("/v1/me", { headers: { authorization: `Bearer ${approve.body}` } })).status).toBe(401);
  const preflight = await fetch(approve.url, { method: "OPTIONS", headers: { origin: ntfy.url } });
  expect(preflight.headers.get("access-control-allow-origin")).toBe("*");
  const taps = await Promise.all(Array(5).fill(approve).map(press));
  expect(new Set(taps).add(ALREADY)).toEqual(new Set(["ok", ALREADY]));
  expect(await plane.owner.approvals.get(offer.id)).toMatchObject({ state: "approved", approved_by: ["owner"] });
  const updated = await phone.shown(offer.id, /^Approved by owner/);
  expect([listLabels(updated), updated.priority]).toEqual([[], 2]);

  for (const label of ["Approve", "Reject"]) expect(await press(findButton(message, label))).toBe(ALREADY);
  await phone.shown(`${offer.id}-press`, /changed nothing. This is already approved/);
  expect(await plane.count("decisions")).toBe(1);
  for (const secret of [phone.topic, approve.body]) expect(plane.logged.join()).not.toContain(secret);
});

test("a button that was altered, or whose topic has been taken out of the settings, does nothing", async () => {
  const { plane, phones, options } = await startWithPhones(["owner"]);
  const execution = await plane.submit();
  const [first, second] = [await plane.hold(execution, "ls"), await plane.hold(execution, "rm -r src")];
  const { url, body } = findButton(await phones[0].shown(first.id), "Skip");
  const altered = [
    body.replace(first.id, second.id),
    body.replace("skip", "approve"),
    body.slice(0, -1),
    `${body}A`,
    "",
  ];
  for (const value of altered) expect(await press({ url, body: value })).toMatch(/^403 Holdfast did not make this/);

  await plane.stop();
  const next = await startPlane({ ...options, home: plane.home, environment: { TOPIC_0: ntfy.subscribe().topic } });
  expect(await press({ url: `${next.url}/hooks/ntfy`, body })).toMatch(/^403/);
  expect(await next.count("decisions")).toBe(0);
});

test("under a two-person rule a person counts once, by token or by chat, and each has only the buttons that they may use", async () => {
  const { plane, phones } = await startWithPhones(["ann", "bo", "owner", "vi"]);
  const [ann] = [await plane.person("Ann", "approver"), await plane.person("bo", "approver")];
  await plane.person("vi", "viewer");
  const offer = await plane.hold(await plane.submit(), "git push", { approvers: 2, notSubmitter: true });
  const messages = await Promise.all(phones.map((phone) => phone.shown(offer.id, /Approvals: 0 of 2/)));
  const all = ["Approve", "Skip", "Reject"];
  expect(messages.map(listLabels)).toEqual([all, all, ["Skip", "Reject"], []]);

  await ann.approvals.decide(offer.id, { action: "approve", binding: offer.binding });
  expect(await press(findButton(messages[0], "Approve"))).toMatch(/^409 You have already approved/);
  expect(listLabels(await phones[0].shown(offer.id, /Approvals: 1 of 2, Ann/))).toEqual(["Skip", "Reject"]);
  expect(await press(findButton(messages[1], "Approve"))).toBe("ok");
  for (const phone of phones) await phone.shown(offer.id, /^Approved by Ann and bo/);
});

test("revoking a person ends their buttons and their messages, and a lower role ends their buttons", async () => {
  const { plane, phones } = await startWithPhones(["ann"]);
  const { tokenId } = await plane.person("ann", "approver");
  const execution = await plane.submit();
  const approve = findButton(await phones[0].shown((await plane.hold(execution, "git push")).id), "Approve");
  await plane.owner.tokens.revoke(tokenId);
  expect(await press(approve)).toMatch(/^403 ann has no token/);
  await plane.hold(execution, "echo later");
  await drained(plane);
  expect(JSON.stringify(await phones[0].history())).not.toContain("later");
  await plane.person("ann", "submitter");
  expect(await press(approve)).toMatch(/^403 This takes the approver role/);
  expect(await plane.count("decisions")).toBe(0);
});

test("a call that does not fit can only be declined, and an ending closes its message and carries the result", async () => {
  const { plane, phones } = await startWithPhones(["owner"]);
  const execution = await plane.submit();
  const offer = await plane.hold(execution, `echo ${"é".repeat(5000)}; rm -r src`);
  const message = await phones[0].shown(offer.id, /Open the page to approve: it is too long/);
  expect(listLabels(message)).toEqual(["Skip", "Reject"]);
  const result = `All tests pass.\n${"語".repeat(5000)}`;
  await plane.asWorker(execution, (locked) => recordEnding(locked, { phase: "COMPLETED", result }));
  expect(listLabels(await phones[0].shown(offer.id, /the run has ended/))).toEqual([]);
  const ended = await phones[0].shown(execution.id, /^The run completed\n│ All tests pass.\n│ 語+…\nTask: Fix it/);
  expect(Buffer.byteLength(ended.message)).toBeLessThanOrEqual(LIMITS.chat.ntfyResultBytes + 10);
});

test("a run that ends in a plan says that the plan waits", async () => {
  const { plane, phones } = await startWithPhones(["owner"]);
  const execution = await plane.submit({ mode: "plan" });
  await plane.complete(execution);
  expect((await phones[0].shown(execution.id)).title).toBe("A plan waits for a decision on the page");
});

test("after an outage, two control planes send each message once, as it stands by then", async () => {
  const server = await startNtfy();
  const { plane, phones, options } = await startWithPhones(["owner"], server);
  await server.kill();
  const other = await startPlane({ ...options, home: plane.home });
  const execution = await plane.submit();
  const [waiting, decided] = [await plane.hold(execution, "ls"), await plane.hold(execution, "pwd")];
  await waitFor("a failure", () => [...plane.logged, ...other.logged].join().includes("ECONNREFUSED"));
  await plane.owner.approvals.decide(decided.id, { action: "reject", binding: decided.binding, comment: "Not now" });
  await server.start();
  plane.clock.aheadMs = other.clock.aheadMs = LIMITS.webhooks.attemptMs / 2;
  await phones[0].shown(waiting.id);
  await drained(plane);
  const loud = (await phones[0].history()).filter(({ priority }) => priority === 4);
  expect(loud.map(({ sequence_id }) => sequence_id)).toEqual([waiting.id]);
  expect(await press({ ...findButton(loud[0], "Skip"), url: `${other.url}/hooks/ntfy` })).toBe("ok");
  await phones[0].shown(waiting.id, /^Skipped by owner/);
  await drained(plane);
  expect((await phones[0].history()).filter(({ sequence_id }) => sequence_id === waiting.id)).toHaveLength(2);
  expect(await plane.store.db.selectFrom("chatMessages").selectAll().execute()).toEqual([]);
});

test("a closed server is written to with a token, and doctor finds a wrong token, an open topic and a missing variable", async () => {
  const token = `tk_${"a".repeat(29)}`;
  const closed = await startNtfy({
    NTFY_AUTH_FILE: "users.db",
    NTFY_AUTH_DEFAULT_ACCESS: "deny-all",
    NTFY_AUTH_USERS: `holdfast:$2a$10$${"a".repeat(53)}:admin`,
    NTFY_AUTH_TOKENS: `holdfast:${token}`,
  });
  const definition = { url: closed.url, person: "owner", topic: "approvals", token_env: "TOKEN" };
  const plane = await startPlane({ operator: { ntfy: [definition] }, environment: { TOKEN: token } });
  const offer = await plane.hold(await plane.submit(), "ls");
  const message = await closed.subscribe("approvals", { authorization: `Bearer ${token}` }).shown(offer.id);
  expect(JSON.stringify(message)).not.toContain(token);

  const check = async (url: string, TOKEN?: string) => {
    const findings = await checkChat({ ntfy: [{ ...definition, url }] }, { TOKEN, HOLDFAST_HOME: plane.home });
    return findings.map(({ status, detail }) => `${status} ${detail}`).join("\n");
  };
  expect(await check(closed.url, token)).toMatch(/^ok ntfy for owner.*\nwarn Without public_url/);
  expect(await check(closed.url, token.replace("a", "b"))).toMatch(/^fail .*HTTP 401/);
  expect(await check(ntfy.url, token)).toMatch(/^fail .*Anyone can read the topic/);
  await expect(check(closed.url)).rejects.toThrow("TOKEN, which is not set");
  await expect(startPlane({ operator: { ntfy: [definition] } })).rejects.toThrow("TOKEN, which is not set");
});
