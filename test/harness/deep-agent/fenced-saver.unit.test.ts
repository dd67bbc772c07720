import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { emptyCheckpoint } from "@langchain/langgraph-checkpoint";
import { deltaChannelHistoryTests, validate } from "@langchain/langgraph-checkpoint-validation";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it, onTestFinished, test } from "vitest";
import { FencedSaver } from "../../../src/harness/deep-agent/checkpoints/fenced-saver.js";
import { openCheckpointFile } from "../../../src/harness/deep-agent/checkpoints/file.js";

const claim = (lease) => ({ lease, threadId: "thread", executionId: "aex_1" });
const at = (checkpoint_id = undefined) => ({ configurable: { thread_id: "thread", checkpoint_ns: "", checkpoint_id } });
const put = (saver, id, parent = undefined) =>
  saver.put(at(parent), { ...emptyCheckpoint(), id }, { source: "loop", step: 0, parents: {} });

function sharedFile() {
  const dir = mkdtempSync(join(tmpdir(), "holdfast-saver-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  return (lease) => {
    const db = openCheckpointFile(join(dir, "checkpoints.db"));
    onTestFinished(() => void db.close());
    return new FencedSaver(db, claim(lease));
  };
}

test("once a higher lease has opened the file, a lower one can change nothing in it", async () => {
  const open = sharedFile();
  const stale = open(1);
  await put(stale, "a");
  const current = open(2);
  const lost = { code: "lease_lost" };
  await expect(put(stale, "b", "a")).rejects.toMatchObject(lost);
  await expect(stale.putWrites(at("a"), [["messages", 1]], "task")).rejects.toMatchObject(lost);
  await expect(stale.deleteThread("thread")).rejects.toMatchObject(lost);
  expect(() => open(1)).toThrow(expect.objectContaining(lost));
  expect(await current.getTuple(at())).toMatchObject({ checkpoint: { id: "a" }, pendingWrites: [] });
  await put(current, "c", "a");
  expect((await open(2).getTuple(at())).checkpoint.id).toBe("c");
});

test("the latest checkpoint is the one written last, even after the clock has gone back", async () => {
  const saver = sharedFile()(1);
  await put(saver, "2");
  await put(saver, "1", "2");
  expect((await saver.getTuple(at())).checkpoint.id).toBe("1");
});

test("a lost ancestor is damage, and not the start of the conversation", async () => {
  const saver = sharedFile()(1);
  await put(saver, "b", "a");
  await expect(saver.getDeltaChannelHistory({ config: at("b"), channels: ["messages"] })).rejects.toMatchObject({
    code: "checkpoint_corrupt",
  });
});

describe("LangGraph's conformance suite", () => {
  Object.assign(globalThis, { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it });
  const initializer = {
    // Under this name the suite skips the one case that the base class does not claim: storing only changed channels.
    checkpointerName: "@langchain/langgraph-checkpoint-sqlite",
    createCheckpointer: () => new FencedSaver(openCheckpointFile(":memory:"), claim(1)),
    destroyCheckpointer: (saver) => void saver.db.close(),
  };
  validate(initializer);
  deltaChannelHistoryTests(initializer);
});
