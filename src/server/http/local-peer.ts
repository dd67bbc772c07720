// Finds the process at the other end of a connection from this machine. A token says nothing about that: without a
// sandbox, a command can read the owner's.
import { readdirSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import type { Socket } from "node:net";
import { networkInterfaces } from "node:os";
import { setImmediate as yieldToOthers } from "node:timers/promises";
import type { MiddlewareHandler } from "hono";
import { tryOrUndefined } from "../../os/files.js";
import { listOpenFiles, processTable, unlessGone } from "../../os/processes.js";
import { createAgentProcessCheck, startedByAgentError } from "../../shell/process-marks.js";
import type { ApiEnv } from "./context.js";

type ProcessCheck = (pid: number) => Promise<boolean>;

/** The kernel's table is read in parts, and a row can be missed while others come and go. */
const TABLE_READS = 3;

/** The last person's process that was found. A browser is old and comes back, so it would be looked at last each time. */
let lastHolder = 0;

/** Refuses every change that is asked for by a process that an agent started, whatever its token. */
export function refuseAgentProcesses(home: string): MiddlewareHandler<ApiEnv> {
  if (process.platform !== "linux") return (_c, next) => next();
  const isAgentProcess = createAgentProcessCheck(home);
  const cleared = new WeakSet<Socket>();
  return async (c, next) => {
    const { socket } = c.env.incoming;
    if (c.req.method !== "GET" && c.req.method !== "HEAD" && !cleared.has(socket)) {
      if (await mayBeAgent(socket, isAgentProcess)) throw startedByAgentError();
      cleared.add(socket);
    }
    await next();
  };
}

async function mayBeAgent(socket: Socket, isAgentProcess: ProcessCheck): Promise<boolean> {
  if (socket.remoteAddress !== undefined && !isOwnAddress(socket.remoteAddress)) return false;
  const peer = await findPeerSocket(socket);
  if (peer === "closed") return true;
  if (peer === "unlisted") return false;

  const hidden: number[] = [];
  const pids = readdirSync("/proc").map(Number).filter(Boolean);
  // Then newest first: most requests come from a program that has only just started.
  for (const pid of new Set([lastHolder, ...pids.sort((a, b) => b - a)])) {
    const files = listOpenFiles(pid);
    if (!files) hidden.push(pid);
    else if (files.includes(`socket:[${peer.inode}]`)) {
      // It must still be there afterwards, or the check would have found nothing to read.
      if (await isAgentProcess(pid)) return true;
      if (listOpenFiles(pid)?.includes(`socket:[${peer.inode}]`)) {
        lastHolder = pid;
        return false;
      }
    }
    await yieldToOthers();
  }
  // Its holder is one that we may not look into, such as a proxy or sshd, or it has left meanwhile.
  for (const pid of hidden) {
    // A zombie is closed to us too, and holds nothing.
    if (readUid(pid) === peer.uid && (await processTable.find(pid)) && (await isAgentProcess(pid))) return true;
  }
  return (await findPeerSocket(socket)) === "closed";
}

function isOwnAddress(remote: string): boolean {
  const address = remote.replace(/^::ffff:|%.*/g, "");
  if (address.startsWith("127.")) return true;
  return Object.values(networkInterfaces()).some((list) => list?.some((own) => own.address === address));
}

/** A sender that hangs up at once leaves nothing to identify it by, so its request is not carried out. */
async function findPeerSocket(socket: Socket): Promise<{ uid: string; inode: string } | "closed" | "unlisted"> {
  const [from, to] = [socket.remotePort, socket.localPort];
  const hasPort = (address: string, port?: number) => Number.parseInt(address.slice(-4), 16) === port;
  let isListed = false;
  for (let reads = 0; reads < TABLE_READS; reads++) {
    for (const table of ["tcp", "tcp6"]) {
      for (const row of (await readFile(`/proc/net/${table}`, "latin1").catch(unlessGone))?.split("\n") ?? []) {
        const [, local = "", remote = "", , , , , uid = "", , inode = "0"] = row.trim().split(/\s+/);
        if (!hasPort(local, from) || !hasPort(remote, to)) continue;
        if (inode !== "0") return { uid, inode };
        isListed = true;
      }
    }
  }
  return isListed || from === undefined || !socket.readable ? "closed" : "unlisted";
}

const readUid = (pid: number): string | undefined =>
  tryOrUndefined(() => /^Uid:\s+\d+\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "latin1"))?.[1]);
