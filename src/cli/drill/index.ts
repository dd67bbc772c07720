import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { loadHostId, managedWorkspacePath } from "../../config/home.js";
import type { Environment } from "../../domain/environment.js";
import { type ModelRequest, startScriptedModel } from "../../testing/scripted-model/server.js";
import { type Fault, faultOf, inflict, lossOf, startPieces } from "./faults.js";
import type { Piece } from "./piece.js";
import { replyTo, tagIn } from "./scenario.js";
import { keepWorking } from "./sessions.js";
import type { SharedStore } from "./shared-store.js";
import { createDrillStack, type DrillStack, homeIn, workspaceRootIn } from "./stack.js";
import { type Run, type Violation, violationsIn } from "./verdict.js";
import { createWitness, type Witness } from "./witness.js";

const USERS = 3;
const POLL_MS = 20;
/** Longer than the longest pause between recoveries. */
const STUCK_AFTER_MS = 120_000;

interface DrillOptions {
  seed: number;
  faults: number;
  environment: Environment;
  signal: AbortSignal;
  onFault(fault: Fault, count: number): void;
}

export interface DrillReport {
  seed: number;
  /** How many were inflicted: fewer than asked only if everything got stuck. */
  faults: number;
  violations: Violation[];
  executions: number;
  commands: number;
  inflicted: Pick<Fault, "kind" | "target">[];
  /** Where the logs, the store and the witness were left, if there was a violation. */
  evidence?: string;
  /** On Postgres, the schema and the folder of blobs that were left with it. */
  schema?: string;
}

/** Runs scripted sessions on a stack of its own while its processes are killed and frozen, then checks the promise. */
export async function runDrill(options: DrillOptions): Promise<DrillReport> {
  const { seed } = options;
  const root = realpathSync(mkdtempSync(join(tmpdir(), "holdfast-drill-")));
  const workspacesDir = join(root, "workspaces");
  mkdirSync(workspacesDir);
  const witness = createWitness(workspacesDir);
  const told = new Map<string, string>();
  const respond = (request: ModelRequest) => {
    for (const { args, text } of request.results) told.set(tagIn(args.command), text);
    return replyTo(seed, request);
  };
  const model = await startScriptedModel(respond, { record: false });
  const over = new AbortController();
  const signal = AbortSignal.any([options.signal, over.signal]);
  let pieces: Piece[] = [];
  const killAll = (): Promise<unknown> => Promise.all(pieces.map((piece) => piece.end("SIGKILL")));
  process.on("exit", killAll);
  let evidence: string | undefined;
  let shared: SharedStore | undefined;

  try {
    const { HOLDFAST_DATABASE_URL: databaseUrl } = options.environment;
    if (databaseUrl && !databaseUrl.startsWith("sqlite:"))
      shared = await (await import("./shared-store.js")).createSharedStore(databaseUrl, options.environment);
    const stack = await createDrillStack(root, options.environment, {
      model: model.environment("openai"),
      shared: shared?.environment,
      closed: signal,
    });
    pieces = [...stack.pieces];
    for (const dir of stack.hostDirs.values()) witness.extendTo(managedWorkspacePath(workspaceRootIn(dir), ""));
    await startPieces(pieces);
    const runs: Run[] = [];
    let striking = true;
    let working = true;
    const fail = (error: unknown): void => over.abort(error);
    const users = {
      seed,
      client: stack.client,
      witness,
      workspacesDir: shared ? undefined : workspacesDir,
      runs,
      wantsMore: () => striking,
      signal,
    };
    Promise.all(Array.from({ length: USERS }, (_, index) => keepWorking(users, index + 1))).then(() => {
      working = false;
    }, fail);

    const { inflicted, away } = await strike({ ...options, signal }, { stack, witness, fail });
    striking = false;
    while (working && (await progress(witness, signal, () => !working)));

    const lines = witness.lines();
    const lostHosts = [...stack.hostDirs]
      .filter(([piece]) => away.has(piece))
      .map(([, dir]) => loadHostId(homeIn(dir)));
    const violations = violationsIn({
      witness: lines,
      runs,
      told,
      onLostHosts: await shared?.tagsStartedOn(lostHosts),
    });
    evidence = violations.length > 0 ? root : undefined;
    const commands = lines.filter(({ event }) => event === "began").length;
    return {
      seed,
      faults: inflicted.length,
      violations,
      executions: runs.length,
      commands,
      inflicted,
      evidence,
      schema: evidence && shared?.name,
    };
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    over.abort();
    await killAll();
    process.off("exit", killAll);
    await model.close();
    if (!evidence) rmSync(root, { recursive: true, force: true, maxRetries: 10 });
    await shared?.close({ keep: evidence !== undefined });
  }
}

interface Field {
  stack: DrillStack;
  witness: Witness;
  fail(error: unknown): void;
}

/** Faults on different pieces overlap. Each waits for the work to move, so that it lands on something. */
async function strike(
  { seed, faults, signal, onFault }: DrillOptions,
  { stack, witness, fail }: Field,
): Promise<{ inflicted: DrillReport["inflicted"]; away: Set<Piece> }> {
  // Lost, or so slow to come back that the others were right to give it up.
  const away = new Set<Piece>();
  const healed = new Map<Piece, Promise<void>>();
  const inflicted: DrillReport["inflicted"] = [];
  while (inflicted.length < faults) {
    const isLoss = stack.hostDirs.size > 0 && inflicted.length === Math.floor(faults / 2);
    const fault = isLoss ? lossOf(seed, stack) : faultOf(seed, inflicted.length, stack);
    // Nothing can start while Temporal is away, so its faults do not overlap with others.
    const involvesTemporal = fault.pieces.some(({ role }) => role === "Temporal");
    const awaited = stack.pieces.filter(
      (piece) => involvesTemporal || piece.role === "Temporal" || fault.pieces.includes(piece),
    );
    await Promise.all(awaited.map((piece) => healed.get(piece)));
    if (!(await progress(witness, signal))) break;
    await sleep(fault.afterMs, undefined, { signal });
    const struckAt = performance.now();
    if (isLoss) stack.pieces = stack.pieces.filter((piece) => !fault.pieces.includes(piece));
    const healing = inflict(fault, signal).then(() => {
      if (isLoss || performance.now() - struckAt > stack.hostTimeoutMs * 0.75)
        for (const piece of fault.pieces) away.add(piece);
    }, fail);
    for (const piece of fault.pieces) healed.set(piece, healing);
    onFault(fault, inflicted.push({ kind: fault.kind, target: fault.target }));
  }
  await Promise.all(healed.values());
  return { inflicted, away };
}

/** Waits for an approval or the start of a command. False if there is none for too long. */
async function progress(witness: Witness, signal: AbortSignal, isDone = (): boolean => false): Promise<boolean> {
  const count = (): number => witness.lines().filter(({ event }) => event !== "ended").length;
  const deadline = performance.now() + STUCK_AFTER_MS;
  for (const before = count(); count() === before && !isDone(); await sleep(POLL_MS, undefined, { signal })) {
    if (performance.now() > deadline) return false;
  }
  return true;
}
