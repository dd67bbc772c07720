import type { Client } from "../../../client/index.js";
import { executionToRead } from "../../candidates.js";
import { openClient } from "../../control-plane.js";
import { type FollowOptions, follow } from "../../live/follow.js";

/** Exits outright, since a request to a control plane that hangs would keep someone who has detached waiting. */
export async function followAndExit(client: Client, executionId: string, options: FollowOptions): Promise<void> {
  process.exitCode = await follow(client, executionId, options);
  process.stdout.write("", () => process.exit());
}

export async function watch(id: string | undefined, options: FollowOptions): Promise<void> {
  const client = await openClient();
  await followAndExit(client, await executionToRead(client, id), options);
}
