import { execFile } from "node:child_process";
import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { findTrustedProgram, SYSTEM_PATH } from "../../os/programs.js";
import { bubblewrapArgv } from "./bubblewrap.js";
import type { Layout } from "./layout.js";
import { SEATBELT, seatbeltArgv } from "./seatbelt.js";

const PROBE_TIMEOUT_MS = 20_000;

export interface Backend {
  name: "bubblewrap" | "seatbelt";
  program: string;
  argvOf(layout: Layout, argv: readonly string[]): string[];
}

const proved = new Map<string, Backend>();

/** The host's sandbox, once a command has run in it; or why there is none. */
export async function findBackend(searchPath: string, untrusted: readonly string[]): Promise<Backend | string> {
  if (process.platform === "darwin") {
    return firstThatWorks(
      [{ name: "seatbelt", program: SEATBELT, argvOf: seatbeltArgv }],
      "it cannot run inside another sandbox",
    );
  }
  if (process.platform !== "linux") return "only Linux and macOS have a sandbox; on Windows, use WSL 2.";
  const program = findTrustedProgram("bwrap", searchPath, untrusted);
  if (!program) return "bubblewrap is not installed; install it, for example with `apt-get install bubblewrap`.";
  // Some systems let bubblewrap make a user namespace, but not a second one within it.
  const ways = [true, false].map(
    (nested): Backend => ({
      name: "bubblewrap",
      program,
      argvOf: (layout, argv) => bubblewrapArgv(program, nested, layout, argv),
    }),
  );
  return firstThatWorks(ways, "allow it unprivileged user namespaces, which AppArmor and containers often forbid");
}

async function firstThatWorks(ways: readonly Backend[], advice: string): Promise<Backend | string> {
  let reason = "";
  for (const backend of ways) {
    const known = proved.get(backend.program);
    if (known) return known;
    const fault = await probe(backend);
    if (fault === undefined) {
      proved.set(backend.program, backend);
      return backend;
    }
    reason = `${backend.name} does not work here (${fault}); ${advice}.`;
  }
  return reason;
}

async function probe(backend: Backend): Promise<string | undefined> {
  const directory = await realpath(await mkdtemp(join(tmpdir(), "holdfast-sandbox-")));
  const places = { hiddenOutside: [], hiddenInside: [], standIns: [], readOnly: [], pinned: [] };
  const layout: Layout = { workspaceDir: directory, tempDir: directory, hasNetwork: false, ...places };
  const [, ...args] = backend.argvOf(layout, ["/bin/sh", "-c", ":"]);
  try {
    return await new Promise((resolve) => {
      const options = { env: { PATH: SYSTEM_PATH }, timeout: PROBE_TIMEOUT_MS };
      execFile(backend.program, args, options, (error, _stdout, stderr) =>
        resolve(error ? stderr.trim().split("\n")[0] || `it ended with ${error.signal ?? error.code}` : undefined),
      );
    });
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}
