import { expect, test } from "vitest";
import { findButton, listLabels, press, startNtfy } from "../server/chat/ntfy-server.js";
import { startTestStack, waitFor, writeFiles } from "../support/index.js";
import { ALLOW_ALL, read, release, sh, UNTIL_RELEASED } from "./support.js";

test("a call approved from ntfy runs once, through a restart of everything", async () => {
  const ntfy = await startNtfy();
  const phone = ntfy.subscribe();
  let replies = [
    { calls: [{ name: "ask_user", args: { question: "Where to?", options: ["Staging", "Production"] } }] },
    { text: "This deploys it.", calls: [sh(UNTIL_RELEASED)] },
    "Deployed.",
  ];
  const stack = await startTestStack({
    script: ({ step }) => replies[step],
    homeFiles: { "config.json": JSON.stringify({ ntfy: [{ url: ntfy.url, person: "owner", topic_env: "TOPIC" }] }) },
    env: { TOPIC: phone.topic },
  });
  const { id } = await stack.submit("Deploy", { agent: { questions: true } });
  const [question] = await stack.waitForApprovals(id);
  expect(await press(findButton(await phone.shown(question.id, /Where to\?/), "2. Production"))).toBe("ok");
  await phone.shown(question.id, /^Answered by owner\n.*\nowner: Production/);

  const [approval] = await stack.waitForApprovals(id);
  const message = await phone.shown(approval.id);
  for (const words of [UNTIL_RELEASED, `In: ${stack.workspace}`, "The agent says: This deploys it."])
    expect(message.message).toContain(words);
  const approve = findButton(message, "Approve");

  // The button is older than the process that takes the press.
  await stack.server.restart();
  expect(read(stack, "log")).toBeUndefined();
  expect(await press(approve)).toBe("ok");
  await waitFor("the command to start", () => read(stack, "log"));
  await Promise.all([ntfy.restart(), stack.restartAll()]);
  expect(await press(approve)).toBe("409 This is already approved, by owner.");
  release(stack);

  const { tool_calls } = await stack.waitForPhase(id, "COMPLETED");
  expect(tool_calls).toMatchObject([{ output: expect.stringContaining("Production") }, { exit_code: 7 }]);
  expect(read(stack, "log")).toBe("x\n");
  expect(listLabels(await phone.shown(approval.id, /^Approved by owner/))).toEqual([]);
  await phone.shown(id, /^The run completed\n│ Deployed\./);

  // An agent's command neither inherits the topic nor gets to show it, and cannot press a button that it has got hold of.
  replies = [{ calls: [sh(`${process.execPath} ${stack.root}/press.mjs`)] }, "Done."];
  const [held] = await stack.waitForApprovals((await stack.submit("Wait")).id);
  const { url, body } = findButton(await phone.shown(held.id), "Approve");
  writeFiles(stack.root, {
    "press.mjs": `console.log(process.env.TOPIC, "${phone.topic}");
      console.log(await (await fetch("${url}", { method: "POST", body: "${body}" })).text());`,
  });
  const other = await stack.submit("Press", ALLOW_ALL);
  const [{ output }] = (await stack.waitForPhase(other.id, "COMPLETED")).tool_calls;
  expect(output).toContain("undefined [masked:TOPIC]");
  if (process.platform === "linux") {
    expect(output).toContain("a process that an agent started");
    expect((await stack.client.approvals.get(held.id)).state).toBe("open");
  }
  expect(stack.server.log() + stack.worker.log()).not.toContain(phone.topic);
});
