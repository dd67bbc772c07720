import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { decideChanges } from "../../../src/control/review/decide.js";
import { listChanges, readDiff } from "../../../src/control/review/read.js";
import { submit } from "../../../src/control/submit.js";
import { LOCAL_ORG_ID } from "../../../src/domain/ids.js";
import { insertCall, listOpenCalls, recordMove } from "../../../src/store/calls.js";
import { toExecutionRef, writeExecution } from "../../../src/store/locked-execution.js";
import { listUndeliveredNotes } from "../../../src/store/notes.js";
import { openStore } from "../../../src/store/open.js";
import { lockWorkspace, releaseWorkspace } from "../../../src/store/workspaces.js";
import { openLedger } from "../../../src/workspace/ledger.js";
import { GIT_ENVIRONMENT, sampleWorkspace } from "../../workspace/sample.js";

export const actor = { id: "approver-1", name: "approver-1", orgId: LOCAL_ORG_ID, role: "admin" };

const runningCommand = ({ execution, session, now }) => ({
  id: `call_${execution.id}_${session.lease}`,
  sessionId: session.id,
  executionId: execution.id,
  position: execution.lastCallPosition + 1,
  requestKey: String(session.lease),
  tool: "execute",
  args: { command: "script" },
  message: "Execute command: script",
  state: "running",
  runNumber: 1,
  clearedBy: "policy",
  mayHaveRun: false,
  inEngine: false,
  approvers: [],
  hold: null,
  comment: null,
  rationale: null,
  parentCallId: null,
  hostId: null,
  editedArgs: null,
  prepared: null,
  outcome: null,
  streamedOffset: 0,
  delivered: true,
  createdAt: now,
  updatedAt: now,
});

/** A real store and workspace. The test plays the turns, with shell scripts for what the agent does. */
export async function reviewRig(files = {}) {
  const place = sampleWorkspace(files);
  const { home, workspaceDir } = place;
  const store = await openStore({ home, databaseUrl: `sqlite:${join(home, "holdfast.db")}` });
  onTestFinished(() => store.close());
  const control = { store, home, workspaceRootDir: join(home, "workspaces") };
  const sh = (script, cwd = workspaceDir) =>
    execFileSync("bash", ["-ec", script], { cwd, env: GIT_ENVIRONMENT, encoding: "utf8", stdio: "pipe" });

  async function start(request = {}) {
    const where = request.session_id || request.workspace ? {} : { workspace: { path: workspaceDir } };
    const { id, session_id: sessionId } = await submit(control, actor, {
      message: "Do the task",
      ...where,
      ...request,
    });
    const write = (work) => writeExecution(store, toExecutionRef({ id, sessionId }), work);
    const ledger = openLedger({ home, workspaceDir, sessionId });

    async function openSpan() {
      const snapshotBefore = await ledger.snapshot();
      await write(async (locked) => {
        locked.updateSession({ workspaceDir, hostId: "hst_test", lease: locked.session.lease + 1 });
        await lockWorkspace(locked, "hst_test", workspaceDir);
        const { turnSeq } = locked.execution;
        const span = { executionId: id, sessionId, lease: locked.session.lease, turnSeq, snapshotBefore };
        await locked.db
          .insertInto("spans")
          .values({ ...span, startedAt: locked.now })
          .execute();
        await insertCall(locked, runningCommand(locked));
      });
    }

    const endCommand = () =>
      write(async (locked) => {
        for (const call of await listOpenCalls(locked, id)) await recordMove(locked, call, "complete");
      });

    async function closeSpan({ paused = false } = {}) {
      await endCommand();
      const snapshotAfter = await ledger.snapshot();
      await write(async (locked) => {
        const open = locked.db.updateTable("spans").where("executionId", "=", id).where("endedAt", "is", null);
        await open.set({ snapshotAfter, endedAt: locked.now }).execute();
        await releaseWorkspace(locked);
        if (!paused) locked.update({ turnSeq: locked.execution.turnSeq + 1 });
      });
    }

    return {
      id,
      sessionId,
      openSpan,
      endCommand,
      closeSpan,
      async turn(script, options) {
        await openSpan();
        sh(script);
        await closeSpan(options);
      },
      end: () => write((locked) => locked.update({ phase: "COMPLETED", result: "Done.", endedAt: locked.now })),
      changes: async () => (await listChanges(control, actor, id)).items,
      diff: async (query) => (await readDiff(control, actor, id, query)).items,
      keep: (paths) => decideChanges(control, actor, id, { action: "keep", paths }),
      discard: (paths) => decideChanges(control, actor, id, { action: "discard", paths }),
      stepBack: (paths) => decideChanges(control, actor, id, { action: "discard", paths, step_back: true }),
      undo: () => decideChanges(control, actor, id, { action: "undo" }),
      notes: async () => (await listUndeliveredNotes(store, sessionId, id)).map(({ text }) => text),
    };
  }

  /** Every name, type, mode, link target and content below a directory, apart from `.git`. */
  const treeOf = (dir = workspaceDir) =>
    sh(
      `find . -mindepth 1 -name .git -prune -o -print0 | LC_ALL=C sort -z | while IFS= read -rd '' path; do
         printf '%q %s ' "$path" "$(ls -ld "$path" | head -c 10)"
         if [ -L "$path" ]; then readlink "$path"; elif [ -f "$path" ]; then cksum < "$path"; else echo; fi
       done`,
      dir,
    );

  return { ...place, control, sh, start, treeOf };
}

/** Files of every kind, and a script that changes them in every way. */
export const VARIED = {
  setUp: String.raw`
    mkdir dir becomes-file; echo 1 > dir/gone; echo 1 > becomes-file/in; echo 1 > becomes-dir; echo 1 > becomes-link
    printf 'a\r\nb\r\n' > dos.txt; printf '\0\1\2' > image.bin; echo 1 > script; ln -s dos.txt link
    printf 'caf\351\n' > latin1.txt; echo 1 > $'new\nline é "q"'`,
  change: String.raw`
    rm -r dir becomes-file becomes-dir becomes-link; echo 2 > becomes-file; mkdir becomes-dir; echo 2 > becomes-dir/in
    ln -s script becomes-link; printf 'a\r\nc\r\n' > dos.txt; printf '\0\3' > image.bin; chmod +x script
    ln -sfn nowhere link; printf 'th\351\n' > latin1.txt; echo 2 > $'new\nline é "q"'; mkdir -p a/b; : > a/b/empty`,
};
