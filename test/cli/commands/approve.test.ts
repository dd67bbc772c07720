import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { shareStack, shell } from "../shared-stack.js";

const scene = shareStack();

async function held(script, files = {}) {
  const made = scene([...script, "Done."], files);
  const { id } = await made.submit();
  const approve = async (...options) => {
    const [offer] = await made.offers();
    return made.cli(["approve", offer.id, "--binding", offer.binding, ...options]);
  };
  return { ...made, approve, completed: () => made.stack.waitForPhase(id, "COMPLETED") };
}

test("--edit runs only the edit, and leaves it on the screen", async () => {
  const { offers, inTerminal, completed, read } = await held([shell("touch original")]);
  await offers();
  const terminal = inTerminal(["approve", "--edit"]);
  await terminal.shows("Enter runs it");
  terminal.type("\x17edited\r");
  expect(await terminal.finished).toMatchObject({ code: 0, screen: expect.stringContaining("edited: touch edited") });
  await completed();
  expect(["original", "edited"].map(read)).toEqual([undefined, ""]);
});

test("--args that do not fit leave the offer open, and ones that do run in its place", async () => {
  const { approve, completed, read } = await held([shell("touch original")]);
  expect((await approve("--args", '{"cmd":"true"}')).code).not.toBe(0);
  expect((await approve("--args", '{"command":"touch edited"}')).code).toBe(0);
  await completed();
  expect(["original", "edited"].map(read)).toEqual([undefined, ""]);
});

test("--all answers the open offers and the later calls of the tool", async () => {
  const { approve, completed, read } = await held([shell("echo a >> log", "echo b >> log"), shell("echo c >> log")]);
  await approve("--all");
  await completed();
  expect(read("log")).toBe("a\nb\nc\n");
});

test("--always stores a rule that lets the same command run again", async () => {
  const { approve, completed } = await held([shell("git --version"), shell("git --version")]);
  expect(await approve("--always")).toMatchObject({ code: 0 });
  expect((await completed()).tool_calls.map(({ exit_code }) => exit_code)).toEqual([0, 0]);
});

test("--accept-drift runs a call although the workspace has changed", async () => {
  const { offers, approve, completed, read, cwd } = await held([shell("cp note copy")], { note: "before" });
  await offers();
  writeFileSync(join(cwd, "note"), "after");
  await approve("--accept-drift");
  await completed();
  expect(read("copy")).toBe("after");
});
