import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";
import type { Environment } from "../../domain/environment.js";
import { HoldfastError } from "../../domain/errors.js";

export interface PieceSpec {
  name: string;
  role: "worker" | "control plane" | "Temporal";
  argv: [string, ...string[]];
  environment: Environment;
  logFile: string;
  /** Whether this line of its output says that it serves. */
  isReady(line: string): boolean;
}

/** A child process that the drill starts again and again. Only that very child is ever signalled. */
export interface Piece extends Pick<PieceSpec, "name" | "role"> {
  start(): Promise<void>;
  signal(signal: NodeJS.Signals): void;
  /** Resolves once it has exited. */
  end(signal: NodeJS.Signals): Promise<void>;
}

const START_ATTEMPTS = 3;

export function createPiece(spec: PieceSpec, closed: AbortSignal): Piece {
  const [program, ...args] = spec.argv;
  let child: ChildProcess | undefined;

  /** Resolves to undefined once it serves, or to its last words if it exits first. */
  function launch(): Promise<string | undefined> {
    closed.throwIfAborted();
    const launched = spawn(program, args, { env: spec.environment, stdio: ["ignore", "pipe", "pipe"] });
    child = launched;
    return new Promise((resolve, reject) => {
      let lastWords = "";
      const onLine = (line: string): void => {
        if (closed.aborted) reject(closed.reason);
        else appendFileSync(spec.logFile, `${line}\n`);
        lastWords = line.trim() || lastWords;
        if (spec.isReady(line)) resolve(undefined);
      };
      for (const input of [launched.stdout, launched.stderr]) createInterface({ input }).on("line", onLine);
      launched.on("error", reject).on("close", () => resolve(lastWords.replace(/^holdfast: /, "")));
    });
  }

  return {
    name: spec.name,
    role: spec.role,
    signal: (signal) => void child?.kill(signal),

    async start() {
      // Another program may take one of its ports for a moment.
      for (let attempt = 1; ; attempt++) {
        const lastWords = await launch();
        if (lastWords === undefined) return;
        if (attempt === START_ATTEMPTS)
          throw new HoldfastError("stack_failed", `The drill's ${spec.name} did not start: ${lastWords}`);
      }
    },

    async end(signal) {
      if (!child?.pid || child.exitCode !== null || child.signalCode !== null) return;
      const exited = once(child, "exit");
      child.kill(signal);
      await exited;
    },
  };
}
