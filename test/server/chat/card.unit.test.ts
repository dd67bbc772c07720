import fc from "fast-check";
import { expect, test } from "vitest";
import type { Approval } from "../../../src/api/approvals.js";
import type { ExecutionSummary } from "../../../src/api/executions.js";
import { operatorFileSchema } from "../../../src/config/operator-file.js";
import { LIMITS } from "../../../src/domain/limits.js";
import { buildApprovalCard, buildEndedCard, type Card } from "../../../src/server/chat/card.js";
import { createChatServices } from "../../../src/server/chat/index.js";

const ntfy = { url: "https://ntfy.example", person: "owner", topic_env: "SECRET" };
const slack = { channel: "C123", token_env: "SECRET", app_token_env: "SECRET", people: {} };
const { topics, channels } = createChatServices({ ntfy: [ntfy], slack: [slack] }, { SECRET: "k3v9x7q2m8w4z6t1" });
const [NTFY, SLACK] = [topics[0].room, channels[0].room];

const place = { repository: "/app", branch: "main" };
const execution = { id: "aex_1", title: "Fix it", submitted_by: "owner", ...place } as ExecutionSummary;
const ENDED = { execution, result: "", isOpenPlan: false, url: "" };

function build(changes: Partial<Approval>, room = NTFY): Card {
  const approval = {
    ...{ id: "apr_1", state: "open", reason: "policy", tool: "execute", args: { command: "ls" }, explanation: "Why." },
    ...{ ...place, approvals_needed: 1, approved_by: [], ...changes },
  } as Approval;
  return buildApprovalCard(
    { approval, execution, decisions: [], url: "", may: { approve: true, decline: true } },
    room,
  );
}

const listChoices = ({ buttons }: Card) => buttons.map(({ choice }) => choice);
const canApprove = (command: string, room = NTFY) =>
  listChoices(build({ args: { command } }, room)).includes("approve");

test("a card has the call with every argument, its place, why it is held and what the agent said", () => {
  const call = { tool: "mcp__db__query", args: { sql: "drop\ntable", dry: false }, rationale: "To\nclean up." };
  expect(build({ ...call, reason: "workspace_changed", changed_paths: ["a\nb"] })).toMatchObject({
    title: "Allow this call to mcp__db__query?",
    quote: 'mcp__db__query\n# with "sql": "drop\\ntable"\n# with "dry": false',
    lines: ["In: /app, on main", "Held: Why.", "Changed: a⟨LF⟩b", "The agent says: To clean up.", "Task: Fix it"],
  });
  const unknown = build({ reason: "outcome_unknown" });
  expect([unknown.title, unknown.buttons[0].label]).toEqual([
    "Nobody saw this command end. Run it again?",
    "Run again",
  ]);
});

test.each<[string, Partial<Approval>]>([
  ["hidden characters", { args: { command: "ls \u202e" } }],
  ["hidden characters", { args: { command: "echo \\ \nrm x" } }],
  ["hidden characters", { args: { command: "ls", cwd: "a\u200b" } }],
  ["masked", { args: { command: "curl -u [masked:KEY] host" } }],
  ["hidden characters", { exhibits: [{ title: "run.sh", text: "rm \u202ex" }] }],
  ["hidden characters", { exhibits: [{ title: "run.sh\nIn", text: "rm x" }] }],
  ["masked", { exhibits: [{ title: "run.sh", text: "curl -u [masked:KEY] host" }] }],
  ["too long", { exhibits: [{ title: "run.sh", text: "x".repeat(LIMITS.chat.ntfyBytes) }] }],
  ["too long", { exhibits: Array(LIMITS.chat.ntfyLines / 2).fill({ title: "a", text: "b" }) }],
  ["too long", { args: { command: "ls", input: "x".repeat(5000) } }],
  ["too long", { changed_paths: Array(100).fill("src/a.ts") }],
  ["too long", { explanation: "It destroys files. ".repeat(100) }],
])("a call cannot be approved from its card, which says: %s", (words, changes) => {
  const card = build(changes);
  expect([card.lines[0], listChoices(card)]).toEqual([expect.stringContaining(words), ["skip", "reject"]]);
});

test("a card shows what comes with the call, and who asked", () => {
  const exhibits = [{ title: "Pushes", text: "To origin\nmain at a0fc9cf Add b" }];
  const card = build({ args: { command: "git push" }, exhibits });
  expect([card.exhibits, listChoices(card)]).toEqual([exhibits, ["approve", "skip", "reject"]]);
  expect(buildEndedCard({ ...ENDED, execution: { ...execution, submitted_by: "ann" } }, NTFY).lines[0]).toBe(
    "Task from ann: Fix it",
  );
});

test("a call can be approved up to the last byte and line, however much the agent said", () => {
  const { ntfyBytes, ntfyLines, slackLines } = LIMITS.chat;
  const lines = (count: number) => Array(count).fill("ls").join("\n");
  const most = ntfyBytes - Buffer.byteLength("\\n│ In: /app, on main\\n│ Held: Why.");
  expect([most, most + 1].map((size) => canApprove("x".repeat(size)))).toEqual([true, false]);
  expect([ntfyLines, ntfyLines + 1].map((count) => canApprove(lines(count)))).toEqual([true, false]);
  expect([slackLines, slackLines + 1].map((count) => canApprove(lines(count), SLACK))).toEqual([true, false]);
  expect(listChoices(build({ rationale: "Because. ".repeat(10_000) }))).toContain("approve");
});

test("a question has a button for each option that there is room for, labelled with harmless words", () => {
  const args = { question: "Which store?", options: ["Postgres", "<!here>", "x".repeat(80), "None"] };
  const question = { reason: "question", tool: "ask_user", args } as const;
  const labels = ["1. Postgres", "Option 2", "Option 3", "4. None", "Skip"];
  expect(build(question, SLACK).buttons.map(({ label }) => label)).toEqual(labels);
  expect(listChoices(build(question))).toEqual(["1", "2", "3"]);
  expect(build(question).lines).toContain("4. None");
  expect(listChoices(build({ ...question, args: { ...args, question: "x".repeat(1000) } }))).toEqual(["skip"]);
});

test("whatever a model writes, a card fits, hides nothing, and offers Approve only beside all that is approved", () => {
  const piece = fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom("\n", "&", "語", "\ud800", "x".repeat(200)));
  const text = fc.array(piece, { maxLength: 12 }).map((pieces) => pieces.join(""));
  const property = fc.property(text, text, text, (command, rationale, result) => {
    const ended = buildEndedCard({ ...ENDED, result }, { ...NTFY, resultBytes: NTFY.bytes });
    const exhibit = { title: "Pushes", text: result };
    const waiting = build({ args: { command }, rationale, exhibits: [exhibit] });
    for (const { quote, exhibits = [], lines } of [waiting, ended]) {
      const shown = [quote, ...exhibits.flatMap(Object.values), ...lines].join("\n");
      expect(Buffer.byteLength(shown)).toBeLessThanOrEqual(NTFY.bytes + 1);
      expect(shown).not.toMatch(/(?![\n\t])[\p{Cc}\p{Cs}\p{Bidi_Control}]/u);
      expect(lines.join("")).not.toContain("\n");
    }
    if (listChoices(waiting).includes("approve"))
      expect(waiting).toMatchObject({ quote: command, exhibits: [exhibit] });
  });
  fc.assert(property, { seed: 19, numRuns: 300 });
});

test.each([
  [{ ntfy: [{ ...ntfy, topic_env: undefined, topic: "mine" }] }, "is its password"],
  [{ ntfy: [{ ...ntfy, topic_env: undefined }] }, "either topic_env or topic"],
  [{ ntfy: [{ ...ntfy, topic_env: "HOME" }] }, "Commands get this variable"],
  [{ slack: [{ ...slack, token_env: "xoxb-1-2" }] }, "not the key"],
  [{ slack: [{ ...slack, channel: "#general" }] }, "channel's id"],
  [{ slack: [{ ...slack, app_token_env: undefined }] }, "either app_token_env"],
])("settings that would leak a secret or could not work are refused: %#", (settings, words) => {
  expect(operatorFileSchema.safeParse(settings).error?.issues[0].message).toContain(words);
});

test("whoever can sign in can be named", () => {
  const settings = {
    ntfy: [{ ...ntfy, person: "o'neil@example.com" }],
    slack: [{ ...slack, people: { U123: "zoë" } }],
  };
  expect(operatorFileSchema.safeParse(settings).error).toBeUndefined();
});

test.each([
  ["approvals", "is a password"],
  ["https://ntfy.example/k3v9x7q2m8w4z6t1", "is a password"],
  ["k3v9x7q2\nm8w4z6t1", "more than one word"],
])("the topic %j is refused without being quoted", (SECRET, words) => {
  const create = () => createChatServices({ ntfy: [ntfy] }, { SECRET });
  expect(create).toThrow(words);
  expect(create).not.toThrow(SECRET);
});
