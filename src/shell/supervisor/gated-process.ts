import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync } from "node:fs";
import { constants } from "node:os";
import type { Exit } from "../claim.js";
import { markScript, newTag, TAG_VARIABLE } from "../mark.js";
import type { Launch } from "../protocol.js";

const GATE = `${markScript(`"$${TAG_VARIABLE}"`)}read -r HOLDFAST_GATE && exec "$@" </dev/null`;

/** A process in a session of its own that becomes the command when told to, and exits if the supervisor dies first. */
export interface GatedProcess {
  pid: number;
  tag: string;
  exited: Promise<Pick<Exit, "code" | "signal">>;
  open(): void;
  dismiss(): void;
}

/** Takes `outputFd` over. */
export async function spawnGated({ argv, cwd, environment }: Launch, outputFd: number): Promise<GatedProcess> {
  const tag = newTag();
  try {
    const child = spawn("/bin/sh", ["-c", GATE, "holdfast", ...argv], {
      cwd,
      env: { ...environment, [TAG_VARIABLE]: tag },
      detached: true,
      stdio: ["pipe", outputFd, outputFd],
    });
    const { pid, stdin } = child;
    if (pid === undefined || !stdin) throw (await once(child, "error"))[0];
    stdin.on("error", () => {});
    const exited: GatedProcess["exited"] = new Promise((resolve) => {
      child.once("exit", (code, signal) =>
        resolve({ code: code ?? 128 + (signal ? constants.signals[signal] : 0), signal }),
      );
    });
    return { pid, tag, exited, open: () => stdin.end("\n"), dismiss: () => stdin.end() };
  } finally {
    closeSync(outputFd);
  }
}
