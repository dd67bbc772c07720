import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { SDKAgent } from "@cursor/sdk";
import { atMost } from "../../domain/deadline.js";
import type { TokenCounts } from "../../models/prices.js";
import type { Opening } from "../outside/engine.js";

const PATIENCE_MS = 3000;

/**
 * Records each model request's tokens. Cursor reports cost as a total for the agent, and late, so each request is
 * charged whatever has been billed since the last look, in this turn or an earlier one.
 */
export function createBilling(agent: SDKAgent, { turn, stateDir }: Opening): (tokens: TokenCounts) => Promise<void> {
  const file = join(stateDir, "billed-cents");
  let recording: Promise<void> = Promise.resolve();

  async function record({ inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens }: TokenCounts): Promise<void> {
    const billed: { cents?: number } = {};
    await atMost(
      PATIENCE_MS,
      agent.getUsage().then(({ cost }) => Object.assign(billed, { cents: cost?.chargedCents })),
    );
    const { cents } = billed;
    const counted = Number(await readFile(file, "utf8").catch(() => "0")) || 0;
    const costUsd = cents === undefined ? undefined : Math.max(0, cents - counted) / 100;
    await turn.recordUsage({ inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens, costUsd });
    if (cents !== undefined && cents > counted) await writeFile(file, `${cents}`);
  }

  return (tokens) => {
    recording = recording.then(() => record(tokens));
    return recording;
  };
}
