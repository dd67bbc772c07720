// What is remembered of an external engine between turns, and the directory that holds its conversation.
import { cp, mkdir, open, readdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { HoldfastError } from "../../domain/errors.js";
import { ignoreMissing } from "../../os/files.js";
import type { Turn } from "../port.js";
import { conversationMissing } from "./errors.js";

const STORED_MARK = "holdfast-stored-";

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
  /** The number of the latest prompt that the engine has stored. A directory that lacks its mark is out of date. */
  stored: z.int(),
  /** The digest of the instructions that a stored prompt last carried. */
  instructions: z.string().nullable(),
  /** Calls that the engine repeated by a way that could not carry the recorded result. */
  repeated: z.array(z.string()),
  /** The keys of calls that a cut-off prompt made and that have not been repeated, by a digest of tool and arguments. */
  interrupted: z.record(z.string(), z.string()),
  /** How far the latest user message has got. */
  request: z.object({ executionId: z.string(), stage: z.enum(["sent", "stored", "answered"]) }).nullable(),
});

export type ExternalState = z.infer<typeof stateSchema>;

export function parseExternalState(turn: Turn, engine: string): ExternalState {
  if (turn.state === null) {
    const blank = { inUse: false, prompts: 0, hasHistory: false, instructions: null, repeated: [], request: null };
    return { format: 1, engine, generation: turn.lease, stored: 0, interrupted: {}, ...blank };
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

const stateDirectory = (turn: Turn, generation: number): string => join(turn.engineDir, `state-${generation}`);

/** The numbers after `prefix` in the names in a directory, highest first. */
async function listNumbered(directory: string, prefix: string): Promise<number[]> {
  const pattern = new RegExp(`^${prefix}(\\d+)$`);
  const numbers = (await readdir(directory)).map((name) => Number(pattern.exec(name)?.[1]));
  return numbers.filter(Number.isInteger).sort((a, b) => b - a);
}

/**
 * Files that come from a backup or a lost host may be older than the record. They will do if no prompt has been
 * stored since. Otherwise the engine would lack results that count as delivered, and might run their calls again.
 */
async function findSourceDirectory(turn: Turn, before: ExternalState): Promise<string | undefined> {
  const newest = (await listNumbered(turn.engineDir, "state-")).find((generation) => generation <= before.generation);
  if (newest === undefined) {
    if (!before.hasHistory) return undefined;
    throw conversationMissing(before.engine, `${stateDirectory(turn, before.generation)} is gone`);
  }
  const source = stateDirectory(turn, newest);
  const [stored = 0] = await listNumbered(source, STORED_MARK);
  if (stored < before.stored) throw conversationMissing(before.engine, `${source} lacks its latest part`);
  return source;
}

/**
 * An attempt that was cut off may still have an engine, under a frozen worker. No lease can fence that engine's
 * writes, so its successor works on a copy.
 */
export async function prepareStateDir(
  turn: Turn,
  before: ExternalState,
): Promise<{ state: ExternalState; stateDir: string }> {
  const generation = before.inUse ? turn.lease : before.generation;
  const [source, stateDir] = [await findSourceDirectory(turn, before), stateDirectory(turn, generation)];
  if (source && source !== stateDir) {
    await cp(source, stateDir, { recursive: true, verbatimSymlinks: true });
    await syncTree(stateDir);
  }
  await mkdir(stateDir, { recursive: true, mode: 0o700 });

  const state = { ...before, generation, inUse: true, prompts: before.prompts + 1 };
  await turn.saveState(state);
  for (const older of await listNumbered(turn.engineDir, "state-")) {
    // Whatever a stale engine keeps from being removed goes next time.
    if (older < generation) await rm(stateDirectory(turn, older), { recursive: true, force: true }).catch(() => {});
  }
  return { state, stateDir };
}

/** Engines do not sync what they write, and a result must not count as delivered before it is on disk. */
export async function markPromptStored(stateDir: string, promptNumber: number): Promise<void> {
  const earlier = await listNumbered(stateDir, STORED_MARK);
  await writeFile(join(stateDir, `${STORED_MARK}${promptNumber}`), "");
  await syncTree(stateDir);
  for (const number of earlier) await rm(join(stateDir, `${STORED_MARK}${number}`), { force: true });
}

async function syncTree(directory: string): Promise<void> {
  for (const entry of await readdir(directory, { withFileTypes: true })) {
    const path = join(directory, entry.name);
    if (entry.isDirectory()) await syncTree(path);
    else if (entry.isFile()) await sync(path);
  }
  await sync(directory);
}

async function sync(path: string): Promise<void> {
  const file = await open(path, "r").catch(ignoreMissing);
  await file?.sync().finally(() => file.close());
}
