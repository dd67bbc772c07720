import { expect, test } from "vitest";
import { startTestStack, waitFor } from "../support/index.js";
import { arm, read, sh, TRIPWIRE_ENV } from "./support.js";

test("a worker may die after any write of a call's life, and the call still runs once, after its approval", {
  timeout: 900_000,
}, async () => {
  const script = ({ task, step }) => (step === 0 ? { calls: [sh(`echo x >> ${task}; echo end; exit 7`)] } : "Done.");
  const stack = await startTestStack({
    script,
    workerEnv: TRIPWIRE_ENV,
    env: { HOLDFAST_HEARTBEAT_TIMEOUT_MS: "2000" },
  });

  let crashes = 0;
  for (let afterWrites = 1; afterWrites === crashes + 1; afterWrites++) {
    expect(afterWrites).toBeLessThan(60);
    const log = `log-${afterWrites}`;
    const trip = arm(stack, { signal: "SIGKILL", afterWrites });
    const { id } = await stack.submit(log);
    let approvals = 0;
    const ended = await waitFor(`${log} to end`, async () => {
      const execution = await stack.client.executions.get(id);
      if (trip.hasTripped() && crashes < afterWrites) {
        crashes++;
        await stack.worker.restart();
      }
      for (const approval of execution.pending_approvals) {
        if (approval.reason === "policy" && read(stack, log) === undefined) approvals++;
        else approvals = Number.NaN;
        await stack.decide(approval);
      }
      return execution.ended_at !== null && execution;
    });

    const results = stack.model.requests.filter(({ task }) => task === log).flatMap((request) => request.results);
    expect({
      afterWrites,
      approvals,
      log: read(stack, log),
      ended,
      results: [...new Set(results.map(({ text }) => text))],
    }).toMatchObject({
      afterWrites,
      approvals: 1,
      log: "x\n",
      ended: { phase: "COMPLETED", result: "Done.", turn_seq: 1, tool_calls: [{ status: "COMPLETED", exit_code: 7 }] },
      results: [expect.stringMatching(/^end\n.*7/s)],
    });
  }
  expect(crashes).toBeGreaterThan(20);
  expect(stack.model.refusals).toEqual([]);
});
