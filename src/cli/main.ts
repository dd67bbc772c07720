#!/usr/bin/env node
import { createRequire } from "node:module";
import { CommanderError } from "commander";
import { createProgram } from "./program.js";

// A reader that has gone away, as in `holdfast list | head -1`, is not a fault.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? process.exitCode : 1));
}

const { version } = createRequire(import.meta.url)("../package.json") as { version: string };

try {
  const user = process.env.HOLDFAST_USER;
  if (user) (await import("../config/shield.js")).dropRoot(user, process.env);
  await createProgram(version).parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError)) (await import("./report-failure.js")).reportFailure(error);
  else if (error.exitCode !== 0) process.exitCode = (await import("./exit-status.js")).EXIT.usage;
}
