import { shortId } from "../../../domain/text.js";
import { visibleLine } from "../../../domain/visible.js";
import { findOtherServer } from "../../../local/index.js";
import { namedExecutionId } from "../../candidates.js";
import { openClient } from "../../control-plane.js";
import { readLaunchEnvironment } from "../../launch-environment.js";
import { hint } from "../../live/ending.js";
import type { FollowOptions } from "../../live/follow.js";
import type { Reporting } from "../../options.js";
import { print, printJson } from "../../terminal/print.js";
import { followAndExit } from "../run/watch.js";

export async function fork(id: string, options: Reporting): Promise<void> {
  const client = await openClient();
  const made = await client.executions.fork(await namedExecutionId(client, id));
  if (options.json) return printJson(made);
  print(`Forked ${shortId(made.forked_from)} into ${visibleLine(made.workspace_dir)}`);
  for (const path of made.left_out) print(`Left out ${visibleLine(path)}: no copy is stored`);
  print(hint("Continue", `holdfast run --session ${shortId(made.session_id)} "…"`));
}

export async function push(id: string, options: FollowOptions & { branch: string; message?: string }): Promise<void> {
  const client = await openClient();
  const fromHere = (await findOtherServer(process.env))?.kind !== "remote" && (await client.me()).operator;
  const execution = await client.executions.push(await namedExecutionId(client, id), {
    branch: options.branch,
    commit_message: options.message,
    environment: fromHere ? await readLaunchEnvironment() : undefined,
  });
  await followAndExit(client, execution.id, options);
}
