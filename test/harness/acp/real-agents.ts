// The real agents are too big to be dependencies, so they are installed on first use, at the profiles' versions.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import type { AcpProfileName, ListedAcpAgent } from "../../../src/domain/agent-definition.js";
import { claudeCode, opencode } from "../../../src/harness/acp/profiles.js";
import { installCached } from "../../support/packages.js";

/** Put before a command, it runs that command in a network namespace that has only loopback. */
export const LOOPBACK_ONLY = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"] as const;

export const canIsolate = (): boolean => spawnSync(LOOPBACK_ONLY[0], [...LOOPBACK_ONLY.slice(1), "true"]).status === 0;

/** The `agents` option of `createAcpAdapter` for them. */
export async function installRealAgents(): Promise<Record<AcpProfileName, ListedAcpAgent>> {
  const modules = await installCached([opencode.package, claudeCode.package]);
  return {
    opencode: { profile: "opencode", command: join(modules, `opencode-linux-${process.arch}/bin/opencode`) },
    "claude-code": {
      profile: "claude-code",
      command: process.execPath,
      args: [join(modules, "@agentclientprotocol/claude-agent-acp/dist/index.js")],
    },
  };
}
