import { randomUUID } from "node:crypto";
import { openSync } from "node:fs";
import { ReadStream } from "node:tty";
import { shortId } from "../../../domain/text.js";
import { persistently } from "../../control-plane.js";
import type { FollowOptions } from "../../live/follow.js";
import { note, print, printJson } from "../../terminal/print.js";
import { prepareRequest } from "./prepare.js";
import type { RequestOptions } from "./request.js";

type RunOptions = RequestOptions & FollowOptions & { detach?: boolean };

/** The task came through a pipe, but the person may still be at a terminal. */
function terminalBesidePipe(): FollowOptions["terminal"] {
  if (process.stdin.isTTY || !process.stdout.isTTY) return undefined;
  try {
    const fd = openSync("/dev/tty", "r");
    return Object.assign(new ReadStream(fd), { fd });
  } catch {
    return undefined;
  }
}

export async function run(task: string[], options: RunOptions): Promise<void> {
  const { client, request } = await prepareRequest(task, options);
  const idempotencyKey = randomUUID();
  const execution = await persistently(() => client.executions.create(request, { idempotencyKey }));

  if (!options.detach) {
    // The live view loads while the worker begins.
    const { followAndExit } = await import("./watch.js");
    const terminal = task[0] === "-" ? terminalBesidePipe() : undefined;
    return followAndExit(client, execution.id, { ...options, terminal });
  }
  if (options.json) return printJson(execution);
  print(execution.id);
  if (process.stderr.isTTY) note(`Follow it: holdfast watch ${shortId(execution.id)}`);
}
