import { rm } from "node:fs/promises";
import { join } from "node:path";
import { DEFAULT_LIMITS, type Limits, type Manifest, type ToolDeclaration } from "../api/extension-manifest.js";
import { sessionDirectory } from "../config/home.js";
import type { Effect } from "../domain/effect.js";
import { computeDigest } from "../domain/ids.js";
import type { JsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import type { Policy } from "../policy/policy.js";
import { checkSandbox } from "../shell/sandbox/sandbox.js";
import {
  findSafeMode,
  insertExtensionSet,
  type LockedExtensions,
  listActivations,
  listExtensionSets,
  listReservations,
  lockExtensions,
  type PinnedSet,
  removeExtensionRunsIn,
  reserveRevision,
} from "../store/extensions.js";
import type { FencedWrite, LockedExecution } from "../store/locked-execution.js";
import type { ActivationRecord } from "../store/records.js";
import type { Store } from "../store/store.js";
import { toolError } from "../tools/files/errors.js";
import type { ToolScope } from "../tools/tool.js";
import { checkConfig } from "./package.js";
import { type ConfiguredRevision, loadPackage, type Revision, selectActiveMembers } from "./revisions.js";

export const SAFE_MODE_IS_ON = "Safe mode is on, so no extension runs; an admin can turn it off.";

export interface TurnContext extends ToolScope {
  store: Store;
  write: FencedWrite;
  policy: Policy;
}

export interface ActiveTool {
  declaration: ToolDeclaration;
  extension: ConfiguredRevision;
}

/** An execution's extensions, as one turn keeps them in memory for its tools. */
export class TurnExtensions {
  safeMode = false;
  /** The session's own extensions. */
  activations: ActivationRecord[] = [];
  /** The revisions that the execution has reserved, which are all that it can name. */
  reserved: (Revision & { stopped: boolean })[] = [];
  /** The execution's set. Each member has been approved. */
  members: (ConfiguredRevision & { stopped: boolean })[] = [];
  /** Holds a directory for each run. */
  readonly runsDir: string;

  private constructor(
    readonly context: TurnContext,
    private readonly orgId: string,
    readonly sandboxed: boolean,
  ) {
    this.runsDir = join(sessionDirectory(context.home, context.sessionId), "extensions");
  }

  static async open(context: TurnContext): Promise<TurnExtensions> {
    const orgId = await context.write(async (turn) => {
      await recordFirstSet(turn);
      return turn.execution.orgId;
    });
    const extensions = new TurnExtensions(context, orgId, (await checkSandbox(context.environment.PATH)).available);
    // Left by a worker that was killed in the middle of a run.
    await rm(extensions.runsDir, { recursive: true, force: true }).catch(() => {});
    await extensions.reload();
    return extensions;
  }

  /** A fenced write, refused in safe mode. This object is current after it, whether or not it succeeds. */
  change(work: (locked: LockedExtensions, turn: LockedExecution) => Promise<void>): Promise<void> {
    const written = this.context.write(async (turn) => {
      const locked = await lockExtensions(turn, this.orgId);
      if (await findSafeMode(locked, this.orgId)) throw toolError(SAFE_MODE_IS_ON);
      await work(locked, turn);
    });
    return written.finally(() => this.reload());
  }

  /** Where two members have a tool of one name, it is the first one's. */
  listActiveTools(): ActiveTool[] {
    const all = this.members
      .filter(({ stopped }) => !stopped)
      .flatMap((extension) =>
        (extension.content.manifest.tools ?? []).map((declaration) => ({ declaration, extension })),
      );
    return all.filter((tool) => all.find(({ declaration }) => declaration.name === tool.declaration.name) === tool);
  }

  requireActivation(id: string): ActivationRecord {
    const activation = this.activations.find(({ extensionId }) => extensionId === id);
    if (activation) return activation;
    const ids = this.activations.map(({ extensionId }) => extensionId).join(", ");
    throw toolError(`This session has no extension ${id} of its own; ${ids ? `it has ${ids}` : "define one first"}.`);
  }

  /** One of the session's revisions, with the configuration given or else the active one. */
  configure(id: string, revision: string, given?: JsonObject): ConfiguredRevision {
    const { ownerId, latest, config: activeConfig } = this.requireActivation(id);
    const found = this.reserved.find(
      (it) => it.ownerId === ownerId && it.extensionId === id && it.revision === revision,
    );
    if (!found) throw toolError(`The extension ${id} has no revision ${revision}; its latest is ${latest}.`);
    const config = given ?? activeConfig;
    const { configChars } = LIMITS.extensions;
    if (JSON.stringify(config).length > configChars)
      throw toolError(`The config is longer than ${configChars} characters; put data in the package instead.`);
    checkConfig(found.content.manifest.config_schema, config);
    return { ...found, config };
  }

  resolveLimits(manifest: Manifest): Limits {
    const limits = { ...DEFAULT_LIMITS, ...manifest.limits };
    const commandSeconds = Math.ceil(this.context.agent.limits?.command_timeout_seconds ?? limits.wall_seconds);
    return { ...limits, wall_seconds: Math.min(limits.wall_seconds, commandSeconds) };
  }

  checkRights({ id, rights }: Manifest): void {
    const { sandbox } = this.context.agent;
    if (rights?.network && sandbox && (sandbox === true || !sandbox.network))
      throw toolError(`${id} asks for the network, which this agent's sandbox does not have; do without it.`);
  }

  /** Without a tool, the effect of running code that a person has yet to see. */
  toEffect({ extensionId, revision, content }: Revision, tool?: string): Effect {
    this.checkRights(content.manifest);
    return { kind: "extension", extension: extensionId, revision, tool, sandboxed: this.sandboxed };
  }

  private async reload(): Promise<void> {
    const { store, sessionId, executionId } = this.context;
    const reserved: typeof this.reserved = [];
    for (const { ownerId, extensionId, revision, stoppedAt } of await listReservations(store, executionId)) {
      const known = this.reserved.find((it) => it.revision === revision);
      const content = known?.content ?? (await loadPackage(store, ownerId, revision));
      if (content) reserved.push({ ownerId, extensionId, revision, content, stopped: stoppedAt !== null });
    }
    const members = ((await listExtensionSets(store, executionId)).at(-1)?.members ?? []).flatMap((member) => {
      const found = reserved.find(
        ({ ownerId, revision }) => ownerId === member.ownerId && revision === member.revision,
      );
      return found ? { ...found, ...member } : [];
    });
    const safeMode = (await findSafeMode(store, this.orgId)) !== undefined;
    Object.assign(this, { safeMode, reserved, members, activations: await listActivations(store, [sessionId]) });
  }
}

/** Unless the execution has a set, records the active extensions as its first and reserves the session's revisions. */
async function recordFirstSet(turn: LockedExecution): Promise<void> {
  const { id, orgId, sessionId, agentId } = turn.execution;
  const locked = await lockExtensions(turn, orgId);
  // An earlier turn's processes died with it. If its worker was only frozen, it ends them on finding their rows gone.
  await removeExtensionRunsIn(locked, id);
  if ((await listExtensionSets(locked, id)).length > 0) return;

  const activations = await listActivations(locked, [sessionId, agentId]);
  const members = selectActiveMembers(activations);
  for (const member of members) await reserveRevision(turn, member);
  for (const own of activations.filter(({ ownerId }) => ownerId === sessionId)) {
    for (const revision of [own.latest, own.active, own.previous])
      if (revision) await reserveRevision(turn, { ...own, revision });
  }
  await recordSet(turn, { position: 0, callId: null, members });
}

export async function recordSet(turn: LockedExecution, set: Omit<PinnedSet, "digest" | "createdAt">): Promise<void> {
  const { members } = set;
  const digest = computeDigest(
    Object.fromEntries(members.map(({ extensionId, revision, config }) => [extensionId, { revision, config }])),
  );
  await insertExtensionSet(turn, { ...set, digest });
  if (members.length === 0) return;
  const names = members.map(({ extensionId, revision }) => `${extensionId} at ${revision.slice(0, 12)}`).join(", ");
  turn.emit({ type: "notice", text: `Extensions in use: ${names} (set ${digest.slice(0, 12)}).` });
}
