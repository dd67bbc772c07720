// What is remembered of an outside engine between turns, and the directory that holds its conversation.
import { existsSync } from "node:fs";
import { cp, mkdir, open, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { HoldfastError, systemCodeOf } from "../../domain/errors.js";
import type { Turn } from "../port.js";
import { conversationMissing } from "./engine.js";

const stateSchema = z.object({
  format: z.literal(1),
  engine: z.string(),
  /** The lease under which the state directory was made. */
  generation: z.int(),
  /** True from before the engine starts until its prompt has ended in good order. */
  inUse: z.boolean(),
  prompts: z.int(),
  /** Whether the engine is known to have stored any prompt. */
  hasHistory: z.boolean(),
  /** The digest of the instructions that a stored prompt last carried. */
  instructions: z.string().nullable(),
  /** Calls that the engine repeated by a way that could not carry the recorded result. */
  repeated: z.array(z.string()),
  /** How far the latest user message has got. */
  request: z.object({ executionId: z.string(), stage: z.enum(["sent", "stored", "answered"]) }).nullable(),
});

export type OutsideState = z.infer<typeof stateSchema>;

export function stateOf(turn: Turn, engine: string): OutsideState {
  if (turn.state === null) {
    const blank = { inUse: false, prompts: 0, hasHistory: false, instructions: null, repeated: [], request: null };
    return { format: 1, engine, generation: turn.lease, ...blank };
  }
  const { data: state } = stateSchema.safeParse(turn.state);
  if (!state) {
    throw new HoldfastError(
      "checkpoint_corrupt",
      "This session was stored in a form that this release cannot read; upgrade Holdfast.",
    );
  }
  if (state.engine !== engine) {
    const message = `This session runs on ${state.engine}, and its conversation cannot move to ${engine}; start a new session.`;
    throw new HoldfastError("invalid_agent", message);
  }
  return state;
}

const directoryOf = (turn: Turn, generation: number): string => join(turn.engineDir, `state-${generation}`);

/**
 * An attempt that was cut off may still have an engine, under a frozen worker. No lease can fence that engine's
 * writes, so its successor works on a copy.
 */
export async function takeStateDir(
  turn: Turn,
  before: OutsideState,
): Promise<{ state: OutsideState; stateDir: string }> {
  const generation = before.inUse ? turn.lease : before.generation;
  const [source, stateDir] = [directoryOf(turn, before.generation), directoryOf(turn, generation)];
  if (!existsSync(source)) {
    if (before.hasHistory) throw conversationMissing(before.engine, `${source} is gone`);
  } else if (source !== stateDir) {
    await cp(source, stateDir, { recursive: true, verbatimSymlinks: true });
    await syncTree(stateDir);
  }
  await mkdir(stateDir, { recursive: true, mode: 0o700 });

  const state = { ...before, generation, inUse: true, prompts: before.prompts + 1 };
  await turn.saveState(state);
  for (const name of await readdir(turn.engineDir)) {
    if (Number(/^state-(\d+)$/.exec(name)?.[1]) < generation) {
      // Whatever a stale engine keeps from being removed goes next time.
      await rm(join(turn.engineDir, name), { recursive: true, force: true }).catch(() => {});
    }
  }
  return { state, stateDir };
}

/** Engines do not sync what they write, and a result must not count as delivered before it is on disk. */
export async function syncTree(directory: string): Promise<void> {
  for (const entry of await readdir(directory, { withFileTypes: true })) {
    const path = join(directory, entry.name);
    if (entry.isDirectory()) await syncTree(path);
    else if (entry.isFile()) await sync(path);
  }
  await sync(directory);
}

async function sync(path: string): Promise<void> {
  try {
    const file = await open(path, "r");
    await file.sync().finally(() => file.close());
  } catch (error) {
    if (systemCodeOf(error) !== "ENOENT") throw error;
  }
}
