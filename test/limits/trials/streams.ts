// Input that comes in pieces, and may never end: standard input, an external engine's output, a request.

import { Readable } from "node:stream";
import { expect, onTestFinished, vi } from "vitest";
import { readMessage } from "../../../src/cli/input.js";
import { readAgentOutput } from "../../../src/harness/acp/output.js";
import { startScriptedModel } from "../../../src/testing/scripted-model/server.js";
import { countFiller, refused, type Trials, throwIf } from "../trial.js";

function* repeat(bytes: number, fill: string) {
  const chunk = Buffer.alloc(2 ** 16, fill);
  for (let left = bytes; left > 0; left -= chunk.length) yield chunk.subarray(0, left);
}

async function readStep(bytes: number, fill: string) {
  const failed = new AbortController();
  const exchange = { progress: { steps: 1 }, fail: (error: Error) => failed.abort(error) };
  const output = readAgentOutput(Readable.from(repeat(bytes, fill)), {
    name: "Agent",
    exchange,
    isPrompting: () => true,
  });
  let read = 0;
  const counter = new WritableStream({
    write(chunk) {
      read += chunk.length;
    },
  });
  await output.pipeTo(counter, { signal: failed.signal });
  expect(read).toBe(bytes);
}

export const STREAMS: Trials = {
  "cli.standardInputBytes": refused(
    "over the limit of 8 MiB",
    async (size) => {
      const stdin = vi.spyOn(process, "stdin", "get").mockReturnValue(Readable.from(repeat(size, "Q")));
      onTestFinished(() => stdin.mockRestore());
      expect(countFiller(await readMessage(["-"], "The task"))).toBe(size);
    },
    { far: 1000 },
  ),
  "externalEngines.stepOutputBytes": refused("in one step", (size) => readStep(size, "a"), { far: 1000 }),
  "externalEngines.stepOutputLines": refused("in one step", (size) => readStep(size, "\n"), { far: 1000 }),
  "models.scriptedRequestBytes": async (limit) => {
    const model = await startScriptedModel(["Done."], { apiKey: null, record: false });
    onTestFinished(() => model.close());
    const request = JSON.stringify({
      model: "m",
      max_tokens: 1,
      stream: true,
      messages: [{ role: "user", content: "Go" }],
    });
    await refused(
      /^413/,
      async (size) => {
        const response = await fetch(`${model.url}/v1/messages`, {
          method: "POST",
          body: Buffer.from(request.padEnd(size)),
        });
        const text = await response.text();
        throwIf(!response.ok && `${response.status} ${text}`);
      },
      { far: 2 },
    )(limit);
  },
};
