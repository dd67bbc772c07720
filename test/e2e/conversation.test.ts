import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startScriptedModel } from "../../src/testing/scripted-model/server.js";
import { holdfast, startInTerminal } from "../cli/pseudo-terminal.js";
import { shell } from "../cli/shared-stack.js";
import { localHome, startStranger } from "../local/local-home.js";
import { afterThisTest, readTree } from "../support/index.js";

const READY = "· /help";

test("a three-message conversation with a steer, an interrupt and a question is left, and rejoined after `holdfast down`", async () => {
  const model = await startScriptedModel([
    "It is a **shop**.",
    shell("echo once >> runs; echo building; sleep 600"),
    ({ results, messages }) =>
      `Interrupted: ${results[0].text.includes("interrupted")}. Steered: ${messages.at(-1).text}.`,
    { calls: [{ name: "ask_user", args: { question: "Which database?", options: ["Postgres", "SQLite"] } }] },
    ({ results }) => `Chosen: ${/Postgres|SQLite/.exec(results[0].text)}.`,
  ]);
  afterThisTest(model.close);
  const local = localHome(model.environment());
  const open = (...args: string[]) => startInTerminal(`exec ${holdfast(...args)}`, local);

  const first = open();
  await first.shows("What may an agent run without asking you?", "[a] ask");
  first.type("a");
  await first.shows(READY);
  first.type("What is this?\r");
  await first.shows("It is a shop.", "Completed");

  first.type("Build it\r");
  await first.shows("Run this command?", "[y] approve");
  first.type("y");
  await first.shows("│ building", "Running the command");
  first.type("use the cache\r");
  await first.shows("› use the cache\n\n");
  first.type("\x1b");
  await first.shows("Interrupted: true. Steered: use the cache.", "2 steps");

  first.type("Add storage\r");
  await first.shows("Which database?", "2. SQLite", "Type an option");
  first.type("\x03");
  await first.shows("[d] detach");
  first.type("d");
  expect(await first.finished).toEqual({ code: 0, screen: expect.stringContaining("The agent goes on") });

  expect(await local.json(["down"])).toEqual({ stopped: true });
  expect(local.processes()).toEqual([]);

  const second = open("-c");
  expect(await second.shows("Which database?", "2. SQLite", "Type an option")).toMatch(
    /What is this\?.*It is a shop.*Build it.*│ building.*use the cache.*Interrupted by.*Add storage/s,
  );
  // An answer starts the stack again, and the conversation follows it to another port.
  const { port } = new URL(local.record().url);
  await local.json(["down"]);
  await startStranger(Number(port));
  second.type("2\r");
  await second.shows("Chosen: SQLite.", READY);
  second.type("\x1b[A");
  await second.shows("─\n› Add storage");
  second.type("\x03\x04");
  expect((await second.finished).code).toBe(0);

  const { items } = await local.json(["list"]);
  expect(items.map(({ phase }) => phase)).toEqual(Array(3).fill("COMPLETED"));
  expect(new Set(items.map(({ session_id }) => session_id)).size).toBe(1);
  expect(readFileSync(join(local.cwd, "runs"), "utf8")).toBe("once\n");
  expect(model.requests).toHaveLength(5);

  const history = () => [...readTree(join(local.home, "history")).values()].join();
  expect(history()).toContain("What is this?");
  expect((await local.cli(["delete", items[0].session_id])).code).toBe(0);
  expect(history()).not.toContain("What is this?");
});
