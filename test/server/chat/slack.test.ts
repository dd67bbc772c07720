import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { checkChat } from "../../../src/cli/diagnostics/chat-check.js";
import { LIMITS } from "../../../src/domain/limits.js";
import { markScript } from "../../../src/shell/process-marks.js";
import { startProcess, tempDir, waitFor } from "../../support/index.js";
import { type Plane, withTemporal } from "../plane.js";
import { CHANNEL, listLabels, readTexts, SLACK_SECRETS, signRequest, startSlack, toPayload } from "./slack-stand-in.js";

const { startPlane } = withTemporal();
const people = { UANN: "ann", UANN2: "Ann", UBO: "bo", UVI: "vi", UOWNER: "owner" };

async function startWithSlack(presses: object = { signing_secret_env: "SIGNING" }) {
  const slack = await startSlack();
  const definition = { url: slack.url, channel: CHANNEL, token_env: "BOT_TOKEN", people, ...presses };
  const options = { operator: { slack: [definition] }, environment: SLACK_SECRETS };
  const plane = await startPlane(options);
  const send = async (payload: object, signing?: Parameters<typeof signRequest>[1]) =>
    (await fetch(`${plane.url}/hooks/slack`, signRequest(payload, signing))).status;
  return { slack, plane, options, send };
}

const drained = (plane: Plane) => waitFor("the outbox to empty", async () => (await plane.count("outbox")) === 0);

test("a model's text is sent only as text, and two people approve it, each with their own rights", async () => {
  const { slack, plane, send } = await startWithSlack();
  await Promise.all([plane.person("ann", "approver"), plane.person("bo", "admin"), plane.person("vi", "viewer")]);
  const command = "echo <!channel> <https://a.example|b> &amp; ``` *x* :tada:  @here";
  const exhibits = [
    { title: "<!here>", format: "text" as const, text: "*x*" },
    { title: "Empty", format: "text" as const, text: "" },
  ];
  const terms = { approvers: 2, notSubmitter: true };
  const offer = await plane.hold(await plane.submit({ message: "<@UANN>" }), command, { ...terms, exhibits });
  const message = await slack.shown(offer.id);
  expect(readTexts(message)).toEqual([
    "Run this command?",
    command,
    "<!here>:",
    "*x*",
    "Empty:",
    expect.stringContaining("Task: <@UANN>"),
  ]);
  expect(message.fields).toMatchObject({ text: "Run this command?", mrkdwn: "false", unfurl_links: "false" });
  expect(listLabels(message)).toEqual(["Approve", "Skip", "Reject", "Open the page"]);

  const approveAs = async (user: string) => expect(await send(toPayload(message, "Approve", user))).toBe(200);
  await approveAs("UANN");
  await slack.shown(offer.id, /Approvals: 1 of 2, ann/);
  const refusals = {
    UANN2: /already approved this call/,
    UVI: /takes the approver role/,
    UOWNER: /does not let the submitter approve/,
    USTRANGER: /does not know you; ask an admin to add USTRANGER/,
  };
  for (const [user, reason] of Object.entries(refusals)) {
    await approveAs(user);
    await slack.told(user, reason);
  }
  expect(await plane.count("decisions")).toBe(1);
  await approveAs("UBO");
  expect(listLabels(await slack.shown(offer.id, /^Approved by ann and bo/))).toEqual(["Open the page"]);
  await approveAs("UBO");
  await slack.told("UBO", /already approved, by bo/);
  expect([await plane.count("decisions"), slack.messages.length]).toEqual([2, 1]);
  for (const secret of Object.values(SLACK_SECRETS)) expect(plane.logged.join()).not.toContain(secret);
});

test("a request that Slack did not sign just now, or with a value that Holdfast did not make, decides nothing", async () => {
  const { slack, plane, send } = await startWithSlack();
  const offer = await plane.hold(await plane.submit(), `echo ${"&".repeat(LIMITS.chat.slackBytes)}`);
  const message = await slack.shown(offer.id, /too long to show whole/);
  expect(listLabels(message)).toEqual(["Skip", "Reject", "Open the page"]);
  const skip = toPayload(message, "Skip", "UOWNER");
  const limitSeconds = LIMITS.chat.signatureAgeMs / 1000;
  for (const signing of [{ secret: "other" }, { ageSeconds: limitSeconds + 1 }, { ageSeconds: -2 * limitSeconds }])
    expect(await send(skip, signing)).toBe(401);
  const signed = signRequest(skip);
  expect((await fetch(`${plane.url}/hooks/slack`, { ...signed, body: `${signed.body}&` })).status).toBe(401);

  expect(await send(toPayload(message, "Open the page", "UOWNER"))).toBe(200);
  expect(await send({ ...skip, channel: { id: "CELSEWHERE" } })).toBe(200);
  await send(toPayload(message, "Skip", "UOWNER", (value) => value?.replace("skip", "approve")));
  await slack.told("UOWNER", /did not make this button/);
  expect(await plane.count("decisions")).toBe(0);
  await send(skip, { ageSeconds: limitSeconds / 2 });
  await slack.shown(offer.id, /^Skipped by owner/);
});

test.runIf(process.platform === "linux")(
  "a process that an agent started cannot press, even with the secret",
  async () => {
    const { slack, plane } = await startWithSlack();
    const offer = await plane.hold(await plane.submit(), "git push");
    const request = signRequest(toPayload(await slack.shown(offer.id), "Approve", "UOWNER"));
    const program = `fetch("${plane.url}/hooks/slack", ${JSON.stringify(request)}).then((it) => it.text()).then(console.log)`;
    const marked = startProcess("bash", ["-c", `${markScript()} exec "$0" -e "$1"`, process.execPath, program]);
    expect((await marked.finished).stdout).toContain("a process that an agent started");
    expect(await plane.count("decisions")).toBe(0);
  },
);

test("a 429 is waited out by the whole channel, and a post whose reply was lost is not made again", async () => {
  const { slack, plane, options } = await startWithSlack();
  slack.state.faults.push("rate limit", "lost reply");
  const execution = await plane.submit();
  const offers = [await plane.hold(execution, "ls"), await plane.hold(execution, "pwd")];
  await waitFor("the wait that was asked for", () => plane.logged.join().includes('"retry_ms":30000'));
  await waitFor("only the two to be left", async () => (await plane.count("outbox")) === 2);
  expect(slack.requests).toEqual(["chat.postMessage"]);
  plane.clock.aheadMs = 30_000;
  await waitFor(
    "the lost reply",
    () => slack.state.faults.length === 0 && plane.logged.join().split("retrying").length > 2,
  );
  plane.clock.aheadMs += 2000;
  await drained(plane);
  expect(slack.messages.map(({ blocks }) => blocks[0].block_id).sort()).toEqual(offers.map(({ id }) => id).sort());

  await plane.stop();
  const next = await startPlane({ ...options, home: plane.home });
  const [edited, deleted] = offers;
  slack.messages.splice(slack.messages.indexOf(await slack.shown(deleted.id)), 1);
  await next.owner.approvals.decide(edited.id, {
    action: "approve",
    binding: edited.binding,
    args: { command: "ls -a" },
  });
  await slack.shown(edited.id, /^Edited and approved by owner\nls -a\n/);
  await next.complete(execution);
  await slack.shown(execution.id, /^The run completed\nDone.\n/);
  await waitFor("the deleted message to be given up", () => next.logged.join().includes("outbox.given_up"));
  expect(slack.messages).toHaveLength(2);
});

test("however long an outage has lasted, the next try is near, and other receivers hear at once", async () => {
  const [away, present] = [await startSlack(), await startSlack()];
  const definition = { channel: CHANNEL, token_env: "BOT_TOKEN", signing_secret_env: "SIGNING", people };
  const operator = { slack: [away, present].map(({ url }) => ({ url, ...definition })) };
  away.state.isDown = true;
  const plane = await startPlane({ operator, environment: SLACK_SECRETS });
  const offer = await plane.hold(await plane.submit(), "ls");
  await present.shown(offer.id);
  await waitFor("a failure", () => plane.logged.join().includes("outbox.retrying"));
  await plane.store.write((tx) => tx.db.updateTable("outbox").set({ attempts: 31 }).execute());
  plane.clock.aheadMs = 1000;
  await waitFor("the longest wait", () => plane.logged.join().includes(`"retry_ms":${LIMITS.chat.longestRetryMs}`));
  away.state.isDown = false;
  await waitFor("the next try", () => {
    plane.clock.aheadMs += 5000;
    return away.messages.length > 0;
  });
});

test("in Socket Mode a press needs no address, and the connection is made again when Slack renews or drops it", async () => {
  const { slack, plane, send } = await startWithSlack({ app_token_env: "APP_TOKEN" });
  const message = await slack.shown((await plane.hold(await plane.submit(), "git push")).id);
  const approve = toPayload(message, "Approve", "UOWNER");
  expect(await send(approve, { secret: "" })).toBe(401);

  const first = await slack.newestSocket();
  first.send(JSON.stringify({ type: "disconnect", reason: "warning" }));
  await waitFor("a second connection", () => slack.sockets.clients.size === 2);
  for (const socket of slack.sockets.clients) socket.terminate();
  await waitFor("a third", () => slack.requests.filter((it) => it === "apps.connections.open").length === 3);
  await slack.sendOnSocket(approve);
  await slack.shown(message.blocks[0].block_id as string, /^Approved by owner/);
  await plane.stop();
  await waitFor("the connection to close", () => slack.sockets.clients.size === 0);
});

test("doctor finds a wrong token or channel, a missing scope and an unknown person, and changes nothing", async () => {
  const { slack, plane } = await startWithSlack();
  const newHome = tempDir();
  const check = async (changes: object = {}, secrets: object = {}) => {
    const definition = { url: slack.url, channel: CHANNEL, token_env: "BOT_TOKEN", app_token_env: "APP_TOKEN" };
    const operator = { slack: [{ ...definition, people: { UOWNER: "Owner" }, ...changes }] };
    const findings = await checkChat(operator, { ...SLACK_SECRETS, HOLDFAST_HOME: newHome, ...secrets });
    return findings.map(({ status, detail }) => `${status} ${detail}`).join();
  };
  expect(await check()).toBe(`ok Slack channel ${CHANNEL}`);
  expect(await check({}, { BOT_TOKEN: "xoxb-old" })).toMatch(/^fail .*invalid_auth/);
  expect(await check({}, { APP_TOKEN: "xapp-old" })).toMatch(/^fail .*invalid_auth/);
  expect(await check({ channel: "COTHER" })).toMatch(/^fail .*channel_not_found/);

  await plane.person("ann", "approver");
  await plane.owner.tokens.revoke((await plane.person("bo", "approver")).tokenId);
  const listUnknown = async (HOLDFAST_HOME: string) =>
    (await check({ people }, { HOLDFAST_HOME })).match(/(?<=warn )\w+(?= has no token)/g);
  expect(await listUnknown(plane.home)).toEqual(["bo", "vi"]);
  expect(await listUnknown(newHome)).toEqual(["ann", "Ann", "bo", "vi"]);
  expect(readdirSync(newHome)).toEqual([]);
  slack.state.scopes.pop();
  expect(await check()).toMatch(/^fail .*missing_scope/);
  expect(slack.messages).toEqual([]);
});
