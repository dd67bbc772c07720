import { LOOPBACK } from "./ports.js";

export interface DevServerOptions {
  port: number;
  databaseFile: string;
  namespace?: string;
}

/** The arguments that make `temporal` a server on loopback that keeps its state and calls nobody. */
export function devServerArguments({ port, databaseFile, namespace }: DevServerOptions): string[] {
  return [
    ...["server", "start-dev", "--ip", LOOPBACK, "--port", String(port), "--db-filename", databaseFile],
    ...(namespace ? ["--namespace", namespace] : []),
    // The server and its web interface would each ask temporal.io for the newest version.
    ...["--headless", "--dynamic-config-value", "frontend.enableServerVersionCheck=false"],
  ];
}

/** The server prints its address once it holds the port. An open port alone could be anyone's. */
export const isDevServerReady = (line: string): boolean => /^(Temporal )?Server:\s+\S+:\d+/i.test(line);
