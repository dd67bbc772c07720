// The network of a turn's sandboxed commands: what they may reach, and what the model is told of the rest.
import { join } from "node:path";
import { sessionDirectory } from "../../config/home.js";
import type { SandboxDefinition } from "../../domain/agent-definition.js";
import { compileHostRules } from "../../domain/hosts.js";
import { createQueue } from "../../domain/queue.js";
import { formatList } from "../../domain/text.js";
import { isRunning } from "../../os/processes.js";
import { describeRefusal } from "../../shell/network/connections.js";
import { type Connection, networkDirectory, networkFiles } from "../../shell/network/files.js";
import { openNetwork } from "../../shell/network/network.js";
import { withSandboxProxy } from "../../shell/network/proxy-variables.js";
import { prepareSettings } from "../../shell/network/settings.js";
import { type Invocation, locateInside, type Sandbox } from "../../shell/sandbox/sandbox.js";
import type { BuiltInScope, Finished } from "../tool.js";

const NAMED_HOSTS = 20;
const NAMED_REFUSALS = 5;

const WENT_AROUND_PROXY =
  /\b(?:ENOTFOUND|EAI_AGAIN|ENETUNREACH|UnknownHostException)\b|could not resolve host|failure in name resolution|network is unreachable|name or service not known/i;
const FAILED_TO_CONNECT = /\bECONNREFUSED\b|connection refused|failed to connect to|couldn't connect to server/i;
/** The statuses that proxy-chain invents, as curl, git, npm, pip and Go print them. */
const PROXY_STATUS = /(?:response|code|connection failed:|statusCode=|\bE) ?(59[0-9])\b/;
const PROXY_FAILURES: Record<string, string> = {
  590: "the user's own proxy refused it",
  593: "its name, or that of the user's own proxy, was not found",
  594: "it, or the user's own proxy, refused the connection",
  597: "the user's own proxy wants another password",
};

/** A link is made from inside, since its directory is the commands' own and may lead anywhere. */
const LINK_SCRIPT = '[ -L "$1" ] || { mkdir -p "$3" && ln -sf "$2" "$1"; } 2>/dev/null; shift 3; exec "$@"';

export type CommandNetwork = ReturnType<typeof createCommandNetwork>;

export function createCommandNetwork(scope: BuiltInScope, { hosts = [], network }: SandboxDefinition) {
  const { home, sessionId, executionId, workspaceDir, shell } = scope;
  const settingsDir = join(sessionDirectory(home, sessionId), "network", "settings");
  const places = { dir: settingsDir, ...locateInside(home, sessionId, settingsDir) };
  const settings = prepareSettings({ hosts, environment: scope.environment, workspaceDir, ...places });
  const openings = createQueue();
  let problem: string | undefined;

  async function open({ sharing }: Sandbox, signal: AbortSignal) {
    if (typeof sharing === "string") return sharing;
    if (network && !sharing) return undefined;
    const listed = compileHostRules([...hosts, ...(scope.grantedHosts ?? [])]);
    const rules = network ? undefined : [...listed, ...settings.mirrorRules];
    const environment = settings.upstreamVariables;
    return openNetwork({ home, sessionId, executionId, shell, environment, rules, programs: sharing }, signal);
  }

  return {
    /** Where the host cannot give commands a network in common, each has its own, with no way out. */
    async connect(sandbox: Sandbox, { argv, environment }: Invocation, signal: AbortSignal) {
      const opened = await openings.add(() => open(sandbox, signal));
      problem = typeof opened === "string" ? opened : undefined;
      const connection: Connection = {
        settingsDir,
        standIns: settings.standIns,
        ...(typeof opened === "object" && opened),
      };
      const configured = { ...environment, ...settings.variables };
      const linking = Object.entries(settings.links).flatMap(([link, target]) => [
        ...["/bin/sh", "-c", LINK_SCRIPT, "sh", link, target, join(link, "..")],
      ]);
      const invocation: Invocation = {
        argv: [...linking, ...argv],
        environment: network ? configured : withSandboxProxy(configured, connection.proxyPort, !!connection.init),
      };
      return { invocation, connection };
    },

    /** What the model must know of a command that started at `since`, since few programs print a proxy's reply. */
    explain({ text, exitCode }: Finished, since: number): string[] {
      if (network) return [];
      const files = networkFiles(networkDirectory(home, sessionId, executionId));
      const counts = files.connections.read()?.filter(({ lastAt }) => lastAt >= since) ?? [];
      const refusals = counts.flatMap(({ target, verdict }) => {
        if (verdict === "allowed") return [];
        return target ? describeRefusal(target, verdict) : "The sandbox refused connections to many more hosts.";
      });
      if (refusals.length > NAMED_REFUSALS)
        return [...refusals.slice(0, NAMED_REFUSALS), `It refused ${refusals.length - NAMED_REFUSALS} more hosts.`];
      if (refusals.length > 0) return refusals;
      const status = counts.length > 0 && PROXY_STATUS.exec(text)?.[1];
      if (status) {
        const cause = PROXY_FAILURES[status] ?? "the connection failed";
        return [`Status ${status} is from the sandbox's proxy. The host is allowed, but ${cause}.`];
      }

      const wentAround = WENT_AROUND_PROXY.test(text);
      if (!wentAround && !(exitCode !== 0 && FAILED_TO_CONNECT.test(text))) return [];
      if (problem) return [`The sandbox has no network on this machine (${problem}). Use leave_sandbox for this.`];
      if (!isRunning(files.state.read()?.serving?.process))
        return ["The sandbox's proxy stopped while this command ran. The next command gets a new one."];
      return [
        wentAround
          ? "The sandbox has no DNS, and its only way out is the proxy in $HTTPS_PROXY. Make the program use that, and ask for a host that is not allowed with the allow_host tool. What cannot use a proxy, such as ssh, needs leave_sandbox."
          : 'In the sandbox, localhost has only the servers that your commands started in this task; yours may have exited, or not be ready yet. For a server of the user, ask with the allow_host tool and a host such as "127.0.0.1:5432".',
      ];
    },

    describe({ sharing }: Sandbox): string {
      const servers =
        typeof sharing === "object"
          ? `A server that one call starts answers later calls on localhost. Keep its log in /tmp. ${network ? "Stop it with kill or pkill, since lsof and fuser cannot see it." : "The user cannot reach it."}`
          : "A later call cannot stop a server.";
      if (network) return servers;
      if (typeof sharing === "string")
        return "There is no network, and a server is reachable only from the same call that started it.";
      const allowed =
        hosts.length > 0 ? `these hosts and groups: ${formatList(hosts, NAMED_HOSTS)}` : "no host at first";
      return `The network is behind a proxy that allows ${allowed}. Ask for another with allow_host. ${sharing ? servers : "Commands cannot start a server."}`;
    },
  };
}
