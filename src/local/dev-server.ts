import { LOOPBACK } from "../os/ports.js";

export interface DevServerOptions {
  port: number;
  databaseFile: string;
  namespace?: string;
}

const SETTINGS = [
  // The server would ask temporal.io for the newest version, as would the web interface that `--headless` omits.
  "frontend.enableServerVersionCheck=false",
  // The worker that schedules an activity gets it in the reply, without a trip through the task queue.
  "system.enableActivityEagerExecution=true",
  // With more partitions than polls, tasks are forwarded between them. Lowering these would strand stored tasks.
  "matching.numTaskqueueReadPartitions=1",
  "matching.numTaskqueueWritePartitions=1",
];

/** The arguments that make `temporal` a server on loopback that keeps its state and calls nobody. */
export function devServerArguments({ port, databaseFile, namespace }: DevServerOptions): string[] {
  return [
    ...["server", "start-dev", "--ip", LOOPBACK, "--port", String(port), "--db-filename", databaseFile],
    ...(namespace ? ["--namespace", namespace] : []),
    "--headless",
    // As durable as the default rollback journal, with one sync to a commit in place of three.
    ...["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"],
    ...SETTINGS.flatMap((setting) => ["--dynamic-config-value", setting]),
  ];
}

/** The server prints its address once it holds the port. An open port alone could be anyone's. */
export const isDevServerReady = (line: string): boolean => /^(Temporal )?Server:\s+\S+:\d+/i.test(line);
