/**
 * Notices a store that has gone back in time, by evidence that a restore does not take back with it.
 *
 * The home's marker is an empty file in its `witness` folder. The store records its number and its identity, and
 * around each turn it is replaced by the next. An older store therefore names a file that was deleted, and a copy that
 * brings the file back cannot give it its old inode and time of birth. A restart, a reboot or a rename changes neither.
 */
import { mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { commandsDirectory } from "../config/home.js";
import { errorMessage } from "../domain/errors.js";
import { syncDirectory } from "../os/files.js";
import { claimPath, readClaim } from "../shell/claim.js";
import { listOpenCalls } from "../store/calls.js";
import type { ExecutionRef } from "../store/locked-execution.js";
import { resetSessionsAfterRestore, resetStoreAfterRestore } from "../store/restore.js";
import {
  findHomeMarker,
  findRecordedTimeline,
  readTimeline,
  recordHomeMarker,
  recordTimeline,
} from "../store/restore-detection.js";
import { findLease } from "../store/sessions.js";
import type { Reader } from "../store/store.js";
import type { WorkerServices } from "./context.js";

type Host = Pick<WorkerServices, "store" | "hostId" | "log"> & { config: { home: string } };

/** Puts the open calls to a person if the store or this home has gone back. Comes before anything is run. */
export async function checkForRestore(host: Host): Promise<void> {
  const { store, hostId, log } = host;
  const timeline = await readTimeline(store);
  if (timeline && timeline !== (await findRecordedTimeline(store))) {
    await store.write(async (tx) => {
      if (((await findRecordedTimeline(tx)) ?? timeline) !== timeline) {
        log.warn({ evidence: "timeline", ...(await resetStoreAfterRestore(tx, null)) }, "store.rewound");
      }
      await recordTimeline(tx, timeline);
    });
  }

  if (!(await findStale(store, host))) return;
  // Look again under the lock: another turn may have been replacing the marker.
  await store.write(
    async (tx) => {
      const stale = await findStale(tx, host);
      if (!stale) return;
      // A home that went back has lost claims, but only those of its own sessions.
      const outcome = await (stale === "store"
        ? resetStoreAfterRestore(tx, null)
        : resetSessionsAfterRestore(tx, { hostId }));
      log.warn({ evidence: "witness", ...outcome }, "store.rewound");
    },
    { scope: hostId },
  );
}

/** Makes every earlier copy of the store or the home recognisable. A failure only warns: the disk may be full. */
export async function advanceHomeMarker(host: Host): Promise<void> {
  const { store, hostId, log } = host;
  const dir = markerDirectory(host);
  try {
    const replaced = await store.write(
      async (tx) => {
        // The evidence stays for the next check.
        if (await findStale(tx, host)) return [];
        if (!identify(dir)) mkdirSync(dir, { mode: 0o700 });
        const earlier = listMarkers(host);
        const number = (Math.max(0, ...earlier) % 2 ** 30) + 1;
        const path = join(dir, String(number));
        writeFileSync(path, "");
        await syncDirectory(dir);
        await recordHomeMarker(tx, { hostId, number, identity: identify(path) ?? "" });
        return earlier.filter((other) => other !== number);
      },
      { scope: hostId },
    );
    for (const number of replaced) rmSync(join(dir, String(number)), { force: true });
  } catch (error) {
    log.warn({ error: errorMessage(error) }, "witness.failed");
  }
}

const markerDirectory = ({ config }: Host): string => join(config.home, "witness");

function identify(path: string): string | undefined {
  const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
  return stats && `${stats.ino} ${stats.birthtimeNs || stats.ctimeNs}`;
}

function listMarkers(host: Host): number[] {
  return identify(markerDirectory(host)) ? readdirSync(markerDirectory(host)).map(Number).filter(Number.isInteger) : [];
}

/** Which of the two is older than it should be, if either. */
async function findStale(reader: Reader, host: Host): Promise<"store" | "home" | undefined> {
  const marker = await findHomeMarker(reader, host.hostId);
  if (!marker || identify(join(markerDirectory(host), String(marker.number))) === marker.identity) return undefined;
  return !host.store.shared || listMarkers(host).some((number) => number > marker.number) ? "store" : "home";
}

/** A run is journalled before it is claimed, so a claim that the journal has not come to shows that the store was restored. */
export async function checkClaims(host: Host, { sessionId, executionId }: ExecutionRef): Promise<void> {
  const commandsDir = commandsDirectory(host.config.home, sessionId);
  const isBehind = async (reader: Reader): Promise<boolean> =>
    (await listOpenCalls(reader, executionId)).some(
      ({ id: callId, runNumber, mayHaveRun }) =>
        !mayHaveRun && readClaim(claimPath({ commandsDir, callId, runNumber: runNumber + 1 }))?.kind === "run",
    );
  await resetSessionIf(host, sessionId, "claim", isBehind);
}

/** A session's lease only rises, so one that is below what its workflow has seen has been restored. Returns it. */
export async function checkLease(host: Host, sessionId: string, seenLease: number): Promise<number | undefined> {
  const lease = await findLease(host.store, sessionId);
  if (lease === undefined || lease >= seenLease) return lease;
  await resetSessionIf(host, sessionId, "history", async (reader) => (await findLease(reader, sessionId)) === lease);
  return findLease(host.store, sessionId);
}

async function resetSessionIf(
  { store, log }: Host,
  sessionId: string,
  evidence: string,
  isBehind: (reader: Reader) => Promise<boolean>,
): Promise<void> {
  if (!(await isBehind(store))) return;
  await store.write(
    async (tx) => {
      if (await isBehind(tx))
        log.warn({ evidence, ...(await resetSessionsAfterRestore(tx, { sessionId })) }, "store.rewound");
    },
    { scope: sessionId },
  );
}
