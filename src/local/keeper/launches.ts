import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { distPath } from "../../config/dist.js";
import { type Environment, pickVariables } from "../../domain/environment.js";
import { devServerArguments, isDevServerReady } from "../dev-server.js";
import { type GoAhead, KEPT_VARIABLE, type Report } from "../messages.js";
import { localDirOf } from "../records.js";
import type { Launch } from "./piece.js";

export function devServerLaunch(home: string, program: string, port: number, environment: Environment): Launch {
  const databaseFile = join(localDirOf(home), "temporal.db");
  // Temporal lays out its tables only in a file that does not exist, so a first start cut short would fail for ever.
  const unfinished = `${databaseFile}.unfinished`;
  if (existsSync(unfinished))
    for (const ending of ["", "-journal", "-wal", "-shm"]) rmSync(databaseFile + ending, { force: true });
  if (!existsSync(databaseFile)) writeFileSync(unfinished, "");
  return {
    command: program,
    args: devServerArguments({ port, databaseFile, namespace: environment.TEMPORAL_NAMESPACE }),
    environment: pickVariables(environment, ["PATH", "HOME", "TMPDIR"]),
    watch({ stdout }, outcome) {
      if (!stdout) return;
      createInterface({ input: stdout }).on("line", (line) => {
        if (!isDevServerReady(line)) return;
        rmSync(unfinished, { force: true });
        outcome.ready();
      });
    },
  };
}

/** `holdfast server` or `holdfast worker`. It loads its code while Temporal starts, then asks for its settings. */
export function commandLaunch(
  name: "server" | "worker",
  environment: Environment,
  finalEnvironment: () => Promise<Environment>,
): Launch {
  return {
    command: process.execPath,
    args: [distPath("cli.js"), name],
    environment: { ...environment, [KEPT_VARIABLE]: "1" },
    channel: true,
    watch(child, outcome) {
      const goAhead = async (): Promise<void> => {
        const message: GoAhead = { environment: await finalEnvironment() };
        // If it has died meanwhile, its exit tells the story.
        child.send(message, () => {});
      };
      child.on("message", (message: Report) => {
        if (message.kind === "loaded") void goAhead();
        else if (message.kind === "ready") outcome.ready(message.url);
        else outcome.failed(message.failure);
      });
    },
  };
}
