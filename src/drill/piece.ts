import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import type { Environment } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";

export interface PieceSpec {
  name: string;
  role: "worker" | "control plane" | "Temporal";
  argv: [string, ...string[]];
  environment: Environment;
  logFile: string;
  /** Matches its output once it serves. */
  ready: RegExp;
}

/** A child process that the drill starts again and again. Only that very child is ever signalled. */
export interface Piece extends Pick<PieceSpec, "name" | "role"> {
  start(): Promise<void>;
  signal(signal: NodeJS.Signals): void;
  /** Resolves once it has exited. */
  end(signal: NodeJS.Signals): Promise<void>;
}

const START_ATTEMPTS = 3;
const KEPT_OUTPUT_CHARS = 2000;

export function createPiece(spec: PieceSpec, closed: AbortSignal): Piece {
  const [program, ...args] = spec.argv;
  let child: ChildProcess | undefined;

  /** Resolves to undefined once it serves, or to its last words if it exits first. */
  function launch(): Promise<string | undefined> {
    closed.throwIfAborted();
    const launched = spawn(program, args, { env: spec.environment, stdio: ["ignore", "pipe", "pipe"] });
    child = launched;
    return new Promise((resolve, reject) => {
      let tail = "";
      const onOutput = (chunk: Buffer): void => {
        if (closed.aborted) reject(closed.reason);
        else appendFileSync(spec.logFile, chunk);
        tail = tail.slice(-KEPT_OUTPUT_CHARS) + chunk.toString();
        if (spec.ready.test(tail)) resolve(undefined);
      };
      launched.stdout.on("data", onOutput);
      launched.stderr.on("data", onOutput);
      launched.on("error", reject).on("close", () =>
        resolve(
          tail
            .trim()
            .split("\n")
            .at(-1)
            ?.replace(/^holdfast: /, "") ?? "",
        ),
      );
    });
  }

  return {
    name: spec.name,
    role: spec.role,
    signal: (signal) => void child?.kill(signal),

    async start() {
      // Another program may take one of its ports for a moment.
      for (
        let attempt = 1, lastWords = await launch();
        lastWords !== undefined;
        attempt++, lastWords = await launch()
      ) {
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
