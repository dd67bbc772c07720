// The real agents are too big to be dependencies, so they are installed on first use, at the profiles' versions.
import { execFile, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import type { AcpProfileName, ListedAcpAgent } from "../../../src/domain/agent-definition.js";
import { computeDigest } from "../../../src/domain/ids.js";
import { claudeCode, opencode } from "../../../src/harness/acp/profiles.js";
import { removeDir } from "../../support/temp-dir.js";

const PACKAGES = [opencode.package, claudeCode.package];

/** Put before a command, it runs that command in a network namespace that has only loopback. */
export const LOOPBACK_ONLY = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"] as const;

export const canIsolate = (): boolean => spawnSync(LOOPBACK_ONLY[0], [...LOOPBACK_ONLY.slice(1), "true"]).status === 0;

/** The `agents` option of `createAcpAdapter` for them. */
export async function installRealAgents(): Promise<Record<AcpProfileName, ListedAcpAgent>> {
  const cache = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "holdfast-test");
  const directory = join(cache, `agents-${computeDigest(PACKAGES).slice(0, 12)}`);
  if (!existsSync(directory)) {
    mkdirSync(cache, { recursive: true });
    const staging = mkdtempSync(join(cache, "installing-"));
    try {
      writeFileSync(join(staging, "package.json"), "{}");
      const args = ["install", "--no-audit", "--no-fund", "--ignore-scripts", ...PACKAGES];
      await promisify(execFile)("npm", args, { cwd: staging });
      // Another test may have installed them meanwhile.
      if (!existsSync(directory)) renameSync(staging, directory);
    } finally {
      removeDir(staging);
    }
  }
  const modules = join(directory, "node_modules");
  return {
    opencode: { profile: "opencode", command: join(modules, `opencode-linux-${process.arch}/bin/opencode`) },
    "claude-code": {
      profile: "claude-code",
      command: process.execPath,
      args: [join(modules, "@agentclientprotocol/claude-agent-acp/dist/index.js")],
    },
  };
}
