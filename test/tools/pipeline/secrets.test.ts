import { expect, test } from "vitest";
import { bash, PRIVATE_KEY } from "../../policy/repository.js";
import { drive, sh, statuses } from "../../turn/driver.js";

const files = {
  ".env": "KEY=SECRET\n",
  ".env.example": "KEY=\n",
  "notes.txt": `KEY\n${PRIVATE_KEY}`,
  "api/dev.conf": "TOKEN=other\n",
};
const read = (file_path: string) => ({ name: "read_file", args: { file_path } });
const sent = (d): string => JSON.stringify(d.model.requests.map(({ body }) => body));

test("a read of a secret is held, by any file tool and under any name, and nothing of it is sent", async () => {
  const calls = [
    ...[".env", "link", "notes.txt", "api/.env"].map(read),
    { name: "grep", args: { pattern: "KEY", path: ".env" } },
    { name: "edit_file", args: { file_path: ".env", old_string: "KEY=S", new_string: "KEY=S" } },
    sh("cat .env"),
  ];
  const d = await drive({ files, agent: { policy: { preset: "read-only" } }, script: [{ calls }, "Done."] });
  bash(d.workspace, "ln -s .env link; ln -s dev.conf api/.env");
  const held = await d.run("Look");
  expect(held.pending_approvals).toMatchObject(calls.map(() => ({ can_approve_all: false })));
  expect((await d.answer(held, ...calls.map(() => "reject"))).phase).toBe("COMPLETED");
  expect(sent(d)).not.toMatch(/SECRET|PRIVATE KEY|TOKEN=other/);
});

test("an approved read shows the file", async () => {
  const d = await drive({ files, script: [{ calls: [read(".env")] }, "Done."] });
  await d.answer(await d.run("Look"), "approve");
  expect(d.lastResults()[0]).toContain("KEY=SECRET");
});

test("a search leaves secrets out and says so; names, examples and missing files ask nothing", async () => {
  const calls = [
    { name: "grep", args: { pattern: "KEY" } },
    { name: "glob", args: { pattern: ".env*" } },
    read(".env.example"),
    read(".env.local"),
  ];
  const d = await drive({ files, script: [{ calls }, "Done."] });
  bash(d.workspace, "ln .env api/hard");
  expect(statuses(await d.run("Look"))).toEqual(["COMPLETED", "COMPLETED", "COMPLETED", "FAILED"]);
  expect(d.lastResults().slice(0, 2)).toEqual([
    expect.stringMatching(/^\.env\.example:1:KEY=\n.*keeps 3 of the files/s),
    ".env\n.env.example",
  ]);
});

test("a read is judged after the changes that come before it in its reply", async () => {
  const calls = [sh("ln -s .env later"), read("later")];
  const d = await drive({ files, agent: { policy: { allow: ["ln"] } }, script: [{ calls }, "Done."] });
  expect(statuses(await d.run("Look"))).toEqual(["COMPLETED", "WAITING_APPROVAL"]);
});

test("an allow rule for the file lets it be read unasked", async () => {
  const agent = { policy: { allow: ["read:.env"] } };
  const d = await drive({ files, agent, script: [{ calls: [read(".env"), read("notes.txt")] }, "Done."] });
  expect(statuses(await d.run("Look"))).toEqual(["COMPLETED", "WAITING_APPROVAL"]);
});
