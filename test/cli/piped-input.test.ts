import { expect, test } from "vitest";
import { LIMITS } from "../../src/domain/limits.js";
import { formatDuration } from "../../src/domain/text.js";
import { startProcess } from "../support/index.js";
import { holdfast } from "./pseudo-terminal.js";
import { shareStack, shell } from "./shared-stack.js";

const scene = shareStack();
const repeatTask = ({ task }) => task;
const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==",
  "base64",
);

test.each([
  ["UTF-8 with a byte order mark and CRLF", Buffer.from("\ufeffone\r\ntwö\r\n")],
  ["UTF-16", Buffer.from("\ufeffone\ntwö", "utf16le")],
  ["output with colours and a progress line", Buffer.from("\x1b[31mone\x1b[0m\n10%\r50%\rtwö\n")],
  ["text whose lines end in CR", Buffer.from("one\rtwö\r")],
])("piped %s reaches the model after the task", async (_, input) => {
  const { cli, task } = scene([repeatTask]);
  const { stdout, stderr } = await cli(["run", task, "--json"], { input });
  expect(JSON.parse(stdout).result).toContain(`${task}\n\n<stdin>\none\ntwö\n</stdin>`);
  expect(stderr).toBe("");
});

test("a log with a stray byte is still read as text", async () => {
  const { cli, task } = scene([repeatTask]);
  const { stdout } = await cli(["run", task, "--json"], { input: Buffer.from("FAILED: caf\xe9 is closed", "latin1") });
  expect(JSON.parse(stdout).result).toContain("<stdin>\nFAILED: caf\ufffd is closed\n</stdin>");
});

test("a piped image is attached, and the person is told", async () => {
  const { cli, task } = scene([({ messages }) => JSON.stringify(messages.flatMap(({ media = [] }) => media))]);
  const { stdout, stderr } = await cli(["run", task, "--json"], { input: PNG });
  expect(JSON.parse(stdout).result).toContain("image/png");
  expect(stderr).toContain("attached as a file (image/png)");
});

test("a held command is still asked about in the terminal, and run -c goes on from there", async () => {
  const { inShell, cli, task, read } = scene([shell("touch ran"), repeatTask, ({ step }) => `Reply ${step + 1}.`]);
  expect(await cli(["run", "-c", task])).toMatchObject({ code: 2, stderr: expect.stringContaining("leave out -c") });
  const terminal = inShell(`echo yyy | ${holdfast("run", task)}`);
  await terminal.shows("[y] approve");
  expect(read("ran")).toBeUndefined();
  terminal.type("y");
  expect(await terminal.finished).toEqual({ code: 0, screen: expect.stringMatching(/<stdin>\s+yyy/) });
  expect((await cli(["run", "-c", "more"])).stdout).toContain("Reply 3.");
});

test("an inherited input that stays open and silent is given up aloud, but a pipeline or a last - is waited for", async () => {
  const { stack, cwd, task } = scene([repeatTask]);
  const options = { cwd, env: stack.env, input: null };
  const run = holdfast("run", task, "--json");
  const awaited = [stack.startCli(["run", task, "-", "--json"], options)];
  if (process.platform === "linux") awaited.push(startProcess("sh", ["-c", `cat | ${run}`], options));
  const socket = stack.startCli(["run", task, "--json"], options);
  const pipe = startProcess("sh", ["-c", `cat | { ${run}; true; }`], options);

  await socket.waitForOutput(`stayed silent for ${formatDuration(LIMITS.cli.silentSocketMs)}`);
  expect((await socket.finished).code).toBe(0);
  await pipe.waitForOutput(`stayed silent for ${formatDuration(LIMITS.cli.silentPipeMs)}`);
  await pipe.waitForOutput('"COMPLETED"');
  pipe.child.stdin.end();

  for (const { child } of awaited) child.stdin.end("late");
  for (const { finished } of awaited)
    expect(JSON.parse((await finished).stdout).result).toContain("<stdin>\nlate\n</stdin>");
});
