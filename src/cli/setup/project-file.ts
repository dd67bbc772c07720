// Loads a project's agent file, and tells whether a person has trusted exactly what it now holds and starts.
import { createHash } from "node:crypto";
import { createReadStream, existsSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import { openUserFile } from "../../config/user-file.js";
import { loadAgentFile } from "../../control/agent-file.js";
import type { AgentDefinition } from "../../domain/agent-definition.js";
import { HoldfastError } from "../../domain/errors.js";
import { computeDigest } from "../../domain/ids.js";
import { isWithin } from "../../domain/paths.js";
import type { RuleDefinition } from "../../domain/policy-definition.js";
import { isFile } from "../../os/files.js";
import { compilePathPattern } from "../../policy/match.js";
import { listServerFiles } from "../../policy/protected-paths.js";
import { findMainPath } from "../../workspace/checkout.js";
import { readTrustedDigests } from "./answers.js";

export interface ProjectFile {
  path: string;
  /** Its paths are right for the workspace that it was loaded for. */
  agent: AgentDefinition;
  /** The file, and the list of servers that it names, as they were parsed. */
  sources: { path: string; text: string }[];
  /** The project's files that its MCP servers are started from. */
  serverFiles: string[];
  /** Covers the bytes of the sources and of the server files. */
  digest: string;
  trust: "trusted" | "changed" | "new";
}

/** Each source is read once, so what is shown, what is trusted and what runs are the same bytes. */
export async function loadProjectFile(path: string, workspaceDir: string): Promise<ProjectFile> {
  const root = dirname(dirname(path));
  const sources: ProjectFile["sources"] = [];
  const digests: [path: string, digest: string][] = [];
  const written = await loadAgentFile(path, async (source, code) => {
    // A clone can hold a link to a terminal or a pipe, and nobody asked for this file by name.
    if ((source === path || existsSync(source)) && !isFile(source))
      throw new HoldfastError(code, `${source} is not a regular file, nor a link to one; replace or remove it.`);
    const file = await openUserFile(source, code);
    sources.push({ path: source, text: file.text });
    digests.push([source, await hashBytes([file.bytes])]);
    return file;
  });
  const agent = root === workspaceDir ? written : moveIntoSubdirectory(written, root, workspaceDir);
  const started = Object.values(agent.mcp_servers ?? {}).flatMap((server) =>
    "command" in server ? listServerFiles(server, workspaceDir) : [],
  );
  const serverFiles = [...new Set(started)].filter((file) => isWithin(root, file));
  for (const file of serverFiles) digests.push([file, await hashBytes(createReadStream(file))]);

  // The same bytes at the same places have the same digest in every worktree of a repository.
  for (const entry of digests) entry[0] = (await findMainPath(entry[0])) ?? entry[0];
  const digest = computeDigest(digests);
  const trusted = await readTrustedDigests(path);
  const trust = trusted.includes(digest) ? "trusted" : trusted.length > 0 ? "changed" : "new";
  return { path, agent, sources, serverFiles, digest, trust };
}

/** All that counts of a file that nobody has trusted: the rules that hold or refuse calls. */
export function addRestrictions(agent: AgentDefinition, untrusted: AgentDefinition[]): AgentDefinition {
  const policy = { ...agent.policy };
  for (const { policy: { ask, deny } = {} } of untrusted) {
    // An ask rule takes a command out of the default, which must not be a way past `deny`.
    if (ask && policy.default !== "deny") policy.ask = [...(policy.ask ?? []), ...ask];
    if (deny) policy.deny = [...(policy.deny ?? []), ...deny];
  }
  return Object.keys(policy).length > 0 ? { ...agent, policy } : agent;
}

async function hashBytes(chunks: Iterable<Uint8Array> | AsyncIterable<Uint8Array>): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of chunks) hash.update(chunk);
  return hash.digest("hex");
}

/** A definition's paths start at the workspace, and this one was written for the project's root. */
function moveIntoSubdirectory(agent: AgentDefinition, root: string, workspaceDir: string): AgentDefinition {
  const fromRoot = (path: string): string => (/^(?:~|\$\{)/.test(path) ? path : resolve(root, path));
  const moved = structuredClone(agent);
  const { sandbox, policy, mcp_servers: servers = {} } = moved;
  for (const server of Object.values(servers)) if ("command" in server) server.cwd = fromRoot(server.cwd ?? ".");
  if (typeof sandbox === "object") {
    sandbox.hidden &&= sandbox.hidden.map(fromRoot);
    // Only what lies in the workspace is made read-only, so a directory around it becomes the workspace itself.
    sandbox.read_only &&= sandbox.read_only.map(fromRoot).map((path) => (isWithin(path, workspaceDir) ? "." : path));
  }
  const subdirectory = relative(root, workspaceDir);
  for (const rules of [policy?.ask, policy?.deny])
    rules?.push(...rules.flatMap((rule) => movePathRule(rule, subdirectory)));
  return moved;
}

/** `write:db/migrations`, as `write:/migrations` for a workspace in `db`. Empty if it needs no such twin. */
function movePathRule(definition: RuleDefinition, subdirectory: string): RuleDefinition[] {
  const { rule, match: _match, not_match: _notMatch, ...terms } = toDetailed(definition);
  const [, kind, pattern = ""] = /^(read|write):(.+?)\/?$/is.exec(rule) ?? [];
  if (!kind) return [];
  const names = pattern.includes("/") ? pattern.replace(/^\.?\//, "").split("/") : ["**", pattern];
  // The start of the pattern must match the way down to the workspace. A `**` can match on both sides of it.
  const rests = names.flatMap((name, index) => {
    const isLast = index === names.length - 1;
    const start = names.slice(0, index + 1).join("/");
    if (compilePathPattern(isLast ? `/${start}` : `/${start}/.end`)(`${subdirectory}/.end`) !== "yes") return [];
    return isLast ? "**" : names.slice(name === "**" ? index : index + 1).join("/");
  });
  return rests.filter((rest) => rest !== names.join("/")).map((rest) => ({ ...terms, rule: `${kind}:/${rest}` }));
}

const toDetailed = (definition: RuleDefinition) => (typeof definition === "string" ? { rule: definition } : definition);
