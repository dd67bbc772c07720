#!/usr/bin/env node
import { createRequire } from "node:module";
import { CommanderError } from "commander";
import { ERROR_STATUS, toFailure } from "../domain/errors.js";
import { visibleProse } from "../domain/visible.js";
import { EXIT } from "./exit.js";
import { createProgram, withDefaultCommand } from "./program.js";
import { hasTerminal, note } from "./terminal/print.js";

/** The statuses of errors that lie in what the user typed or pointed at. */
const USAGE_STATUSES = new Set([400, 404, 413]);

// A reader that has gone away, as in `holdfast list | head -1`, is not an error.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? process.exitCode : 1));
}

// On Node 20 the S3 client warns about its own future versions, which a user cannot act on.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";

const { version } = createRequire(import.meta.url)("../package.json") as { version: string };

try {
  const user = process.env.HOLDFAST_USER;
  if (user) (await import("../config/shield.js")).dropRoot(user, process.env);
  await createProgram(version).parseAsync(withDefaultCommand(process.argv.slice(2), hasTerminal()), { from: "user" });
} catch (error) {
  if (!(error instanceof CommanderError)) reportFailure(error);
  else if (error.exitCode !== 0) process.exitCode = EXIT.usage;
}

function reportFailure(error: unknown): void {
  const { code, message } = toFailure(error);
  note(`holdfast: ${visibleProse(message)}`);
  if (process.env.HOLDFAST_DEBUG) console.error(error);
  process.exitCode = USAGE_STATUSES.has(ERROR_STATUS[code]) ? EXIT.usage : EXIT.failed;
}
