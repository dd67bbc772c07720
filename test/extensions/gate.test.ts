import { expect, test } from "vitest";
import { formatCard } from "../../src/cli/approvals/card.js";
import { computeBinding } from "../../src/domain/approval.js";
import { call, extension, FREELY, manage, outputsOf, saying, shownIn, startSession, statusesOf } from "./fixtures.js";

const [one, two] = ["one", "two"].map((word) => saying(word));
const say = call("say");
const NOT_AS_SHOWN = expect.stringContaining("no longer the one that the approver was shown");

test("no rule lets code be tested or activated unseen, and approve_all is refused", async () => {
  const session = await startSession({ policy: { default: "allow", allow: ["extension:*"] } });
  const tested = extension("export const say = () => 1;", {}, { "a.test.js": "export const passes = () => {};" });
  const { pending_approvals: offers } = await session.begin(tested.define, [tested.test, tested.activate]);
  expect(offers.map(({ can_approve_all, suggested_rule }) => [can_approve_all, suggested_rule])).toEqual([
    [false, undefined],
    [false, undefined],
  ]);
  await expect(session.driver.decide(offers[1], "approve_all")).rejects.toMatchObject({ code: "approve_all_refused" });
});

test("the approver is shown the rights and the whole source, and the binding covers them", async () => {
  const session = await startSession();
  const bold = extension('export const say = () => "a\u202eb";', { rights: { workspace: "write", network: true } });
  const [offer] = (await session.begin(bold.define, bold.activate)).pending_approvals;
  const card = formatCard(offer, { columns: 120 }).join("\n");
  for (const text of [bold.revision, "reads and WRITES", "Network: ANY ADDRESS", '=> "a⟨U+202E⟩b";']) {
    expect(card).toContain(text);
  }
  const [snapshot] = session.query("select snapshot from offers");
  expect(computeBinding(offer.id, offer, snapshot)).toBe(offer.binding);
  expect(computeBinding(offer.id, { ...offer, exhibits: offer.exhibits.slice(0, -1) }, snapshot)).not.toBe(
    offer.binding,
  );
});

test("a diff is shown against an approved revision, and never against one that was only offered", async () => {
  const session = await startSession();
  const three = saying("three");
  const first = await session.begin(one.define, one.activate, two.define, two.activate, three.define, three.activate);
  const second = await session.answer(first, "reject");
  expect(shownIn(second.pending_approvals[0])).toContain('index.js\nexport const say = () => "two";');
  const third = await session.answer(second);
  expect(third.pending_approvals[0].exhibits.at(-1)).toEqual({
    title: "index.js (changed)",
    format: "diff",
    text: '@@ -1,1 +1,1 @@\n-export const say = () => "two";\n+export const say = () => "three";',
  });
});

test("editing an approval cannot turn it to a revision that was not shown", async () => {
  const session = await startSession();
  const waiting = await session.begin(one.define, two.define, one.activate);
  const execution = await session.answer(waiting, { action: "approve", args: two.activate.args });
  expect(outputsOf(execution).at(-1)).toEqual(NOT_AS_SHOWN);
  expect(session.query("select active from extension_bindings")).toEqual([null]);
});

test("a call that was approved for one revision does not run the one activated beside it", async () => {
  const session = await startSession();
  const execution = await session.work(one.define, one.activate, two.define, [two.activate, say], say);
  expect(outputsOf(execution).slice(-2)).toEqual([NOT_AS_SHOWN, "two"]);
});

test("a stored revision that no longer has its hash does not run", async () => {
  const session = await startSession(FREELY);
  await session.work(one.define, one.activate);
  session.query("update extension_revisions set package_json = replace(package_json, 'one', 'bad')");
  expect(statusesOf(await session.work(say))).toEqual(["FAILED"]);
});

test("a call is held, denied or remembered alike by its own name and through invoke_tool", async () => {
  const session = await startSession({ policy: { deny: ["extension:text.tools/shout"] } });
  const both = extension("export const say = () => 1;\nexport const shout = () => 2;");
  const invoke = (name) => call("invoke_tool", { name });
  await session.work(both.define, both.activate);
  const waiting = await session.begin([say, invoke("say"), call("shout"), invoke("shout")]);
  expect(statusesOf(waiting)).toEqual(["WAITING_APPROVAL", "WAITING_APPROVAL", "DENIED", "DENIED"]);
  await session.answer(waiting, { action: "approve", always_allow: true });
  expect(statusesOf(await session.begin([say, invoke("say")]))).toEqual(["COMPLETED", "COMPLETED"]);

  await session.work(two.define, two.activate);
  expect(statusesOf(await session.begin(say))).toEqual(["WAITING_APPROVAL"]);
});

test("a rollback and a new configuration are put to a person, with what they would make active", async () => {
  const session = await startSession(FREELY);
  await session.work(one.define, one.activate, two.define, two.activate);
  const { pending_approvals } = await session.begin([manage("rollback"), manage("configure", { config: { a: 1 } })]);
  expect(pending_approvals.map(shownIn)).toEqual([
    expect.stringContaining(`Revision: ${one.revision}`),
    expect.stringContaining('Configuration: {"a":1}'),
  ]);
});
