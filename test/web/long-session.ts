import type { EventBody } from "../../src/api/events.js";
import { configFromEnvironment } from "../../src/config/runner-config.js";
import { writeExecution } from "../../src/store/locked-execution.js";
import { openStore } from "../../src/store/open.js";
import { afterThisTest, type TestStack } from "../support/index.js";

export const EVENTS_PER_STEP = 10;

/** A step of a busy agent: a streamed message, then a command with its output. */
function eventsOfStep(step: number): EventBody[] {
  const command = `npm test -- part-${step}`;
  const call = { id: `call_${step}`, tool: "execute", args: { command }, message: `Execute command: ${command}` };
  const words = [`Step ${step}: `, "reading **the code** ", "in `src/`, ", "then testing.\n\n", "- one\n- two"];
  const lines = [1, 2, 3].map((line) => `ok ${line} of part ${step}\n`);
  return [
    ...words.map((text) => ({ type: "text.delta" as const, message_id: `msg_${step}`, text })),
    { type: "call.updated", call: { ...call, status: "RUNNING" } },
    ...lines.map((text) => ({ type: "call.output" as const, call_id: call.id, text })),
    { type: "call.updated", call: { ...call, status: "COMPLETED", exit_code: 0, output: lines.join("") } },
  ];
}

/** Writes steps into an open execution's events, far faster than a worker would. They reach the page as any others do. */
export async function stepWriterOf(stack: TestStack, execution: { id: string; session_id: string }) {
  const store = await openStore(configFromEnvironment(stack.env));
  afterThisTest(() => store.close());
  let written = 0;
  return (steps: number) =>
    writeExecution(store, { sessionId: execution.session_id, executionId: execution.id }, (locked) => {
      for (let count = 0; count < steps; count++) for (const event of eventsOfStep(++written)) locked.emit(event);
    });
}
