import { rm } from "node:fs/promises";
import { join } from "node:path";
import { DEFAULT_LIMITS, type Manifest } from "../api/extension-manifest.js";
import { sessionDirectory } from "../config/home.js";
import type { Effect } from "../domain/effect.js";
import type { Exhibit } from "../domain/schemas.js";
import type { Policy } from "../policy/policy.js";
import { checkSandbox } from "../shell/sandbox/sandbox.js";
import { type LockedExtensions, lockExtensions } from "../store/extensions.js";
import type { FencedWrite, LockedExecution } from "../store/locked-execution.js";
import type { Store } from "../store/store.js";
import type { ToolScope } from "../tools/tool.js";
import { type Conditions, sourceOf, termsOf } from "./exhibits.js";
import { fault } from "./fault.js";
import { type Configured, type Holdings, type Leased, loadHoldings } from "./holdings.js";
import { pin } from "./records/pins.js";
import { checkNotInSafeMode } from "./records/runs.js";

export interface WorkshopParts {
  store: Store;
  write: FencedWrite;
  policy: Policy;
}

/** What the extension tools of one turn share. */
export interface Workshop extends WorkshopParts {
  scope: ToolScope;
  /** Holds a directory for each run. */
  runsDir: string;
  sandboxed: boolean;
  holdings: Holdings;
  /** A fenced write, refused in safe mode. `holdings` is current after it, whether or not it succeeds. */
  change<Result>(work: (locked: LockedExtensions, turn: LockedExecution) => Promise<Result>): Promise<Result>;
}

export async function openWorkshop(scope: ToolScope, parts: WorkshopParts): Promise<Workshop> {
  const { store, write } = parts;
  const orgId = await write(async (turn) => {
    await pin(turn);
    return turn.execution.orgId;
  });
  const runsDir = join(sessionDirectory(scope.home, scope.sessionId), "extensions");
  // Left by a worker that was killed in the middle of a run.
  await rm(runsDir, { recursive: true, force: true }).catch(() => {});
  const load = (known: Leased[]) => loadHoldings(store, { ...scope, orgId }, known);

  const workshop: Workshop = {
    ...{ ...parts, scope, runsDir },
    sandboxed: (await checkSandbox(scope.environment.PATH)).available,
    holdings: await load([]),
    async change(work) {
      try {
        return await write(async (turn) => {
          const locked = await lockExtensions(turn, orgId);
          await checkNotInSafeMode(locked);
          return work(locked, turn);
        });
      } finally {
        workshop.holdings = await load(workshop.holdings.leased);
      }
    },
  };
  return workshop;
}

export function conditionsOf({ scope, sandboxed }: Workshop, manifest: Manifest): Conditions {
  const limits = { ...DEFAULT_LIMITS, ...manifest.limits };
  const commandSeconds = Math.ceil(scope.agent.limits?.command_timeout_seconds ?? limits.wall_seconds);
  return { sandboxed, limits: { ...limits, wall_seconds: Math.min(limits.wall_seconds, commandSeconds) } };
}

export function checkRights({ scope }: Workshop, { id, rights }: Manifest): void {
  const { sandbox } = scope.agent;
  if (rights?.network && sandbox && (sandbox === true || !sandbox.network)) {
    throw fault(`${id} asks for the network, which this agent's sandbox does not have; do without it.`);
  }
}

/** Without a tool, the effect of running code that a person has yet to see. */
export function effectOf(workshop: Workshop, { extensionId, revision, content }: Leased, tool?: string): Effect {
  checkRights(workshop, content.manifest);
  return { kind: "extension", extension: extensionId, revision, tool, sandboxed: workshop.sandboxed };
}

export const termsFor = (workshop: Workshop, extension: Configured): Exhibit =>
  termsOf(extension, conditionsOf(workshop, extension.content.manifest));

/** The rights, then the source. */
export function reviewOf(workshop: Workshop, extension: Configured): Exhibit[] {
  const approved = workshop.holdings.pinned.find(({ extensionId }) => extensionId === extension.extensionId);
  return [termsFor(workshop, extension), ...sourceOf(extension.content, approved)];
}
