import { readFileSync } from "node:fs";
import { CommanderError } from "commander";
import { EXIT } from "./exit-status.js";
import { createProgram } from "./program.js";

// A reader that has gone away, as in `holdfast list | head -1`, is not a fault.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code === "EPIPE") process.exit();
    process.exit(EXIT.failed);
  });
}

const { version } = JSON.parse(readFileSync(new URL("../package.json", import.meta.url), "utf8")) as {
  version: string;
};

try {
  await createProgram(version).parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.completed : EXIT.usage;
  else (await import("./report-failure.js")).reportFailure(error);
}
