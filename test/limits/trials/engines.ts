// What models send, and what is put before them.

import { truncateSync } from "node:fs";
import { expect } from "vitest";
import { pruneArguments } from "../../../src/domain/call-arguments.js";
import { exhaustedEnding } from "../../../src/domain/execution.js";
import { createMask } from "../../../src/domain/mask.js";
import { readAttachment } from "../../../src/harness/attachments.js";
import { serveTools } from "../../../src/harness/bridge/mcp-tools.js";
import { createBridge } from "../../../src/harness/bridge/server.js";
import { createCallTracker } from "../../../src/harness/external/calls.js";
import { buildEnginePrompt, formatCallResults } from "../../../src/harness/external/prompt.js";
import { formatReason } from "../../../src/harness/registry.js";
import { computeRetryDelay, DEFAULT_RETRY_POLICY } from "../../../src/models/retry.js";
import { createToolFitter } from "../../../src/models/tool-schemas.js";
import { chat, chatCall, malformedReason, serve } from "../../models/rig.js";
import { afterThisTest } from "../../support/cleanup.js";
import { tempDir, writeFiles } from "../../support/temp-dir.js";
import { ALLOW_ALL, drive, sh } from "../../turn/driver.js";
import {
  countFiller,
  countMatches,
  cut,
  filler,
  keyed,
  nest,
  refused,
  refusedBody,
  sized,
  type Trials,
  throwIf,
  times,
} from "../trial.js";

/** Runs a turn in which the model gives this reply, and then ends. */
async function runReply(reply: object, agent: object = ALLOW_ALL) {
  const driver = await drive({ agent, script: [reply, "Done."] });
  return { driver, execution: await driver.run("Go") };
}

const inArguments = (refusal: string, make: (size: number) => object, sizes = {}) =>
  refused(
    refusal,
    async (size) => {
      const { driver, execution } = await runReply({ calls: [{ name: "ls", args: make(size) }] });
      expect(execution.phase).toBe("COMPLETED");
      throwIf(!driver.lastResults()[0].includes("directory is empty") && driver.lastResults()[0]);
    },
    sizes,
  );

const print = (bytes: number) => runReply({ calls: [sh(`head -c ${bytes} /dev/zero | tr '\\0' '\\121'`)] });

function fitTools(schemas: object[], onLeftOut = (_name: string, reason: string) => throwIf(reason)) {
  const tools = schemas.map((parameters, index) => ({ name: `mcp__a__${index}`, parameters }));
  return createToolFitter(onLeftOut).fit(tools, { protocol: "chat", spec: { name: "model" } });
}

const settled = (text: string, media = []) => ({ request: { tool: "ls", args: {} }, result: { text, media } });

async function listPromptImages(count: number, base64: string) {
  const current = [
    settled(
      "",
      times(count, () => ({ mediaType: "image/png", base64 })),
    ),
  ];
  const input = { state: {}, earlier: [], current, notes: [] };
  return (await buildEnginePrompt({ executionId: "aex", attachments: [] }, input)).images;
}

/** These limits are the least, so the trial goes the other way. */
const maskedFrom = (name: string) => async (limit: number) => {
  const mask = (size: number) => createMask({ [name]: filler(size) }).text(filler(size));
  expect([limit - 1, limit, limit * 1000].map(mask)).toEqual([
    filler(limit - 1),
    ...times(2, () => `[masked:${name}]`),
  ]);
};

export const ENGINES: Trials = {
  "executions.argumentChars": inArguments("characters long", (size) => sized(size, (more) => ({ more })), { far: 2 }),
  "executions.argumentDepth": inArguments("levels deep", (size) => nest(size - 1, {}, (more) => ({ more }))),
  "executions.argumentValues": inArguments("values", (size) => ({ more: times(size - 2, () => 0) })),
  "executions.callsPerReply": cut(async (size) => {
    const calls = times(size, (index) => ({ index, ...chatCall(`c${index}`, "{}") }));
    const { reply } = await (await serve(() => chat([{ tool_calls: calls }]))).step("local:m");
    return reply.tool_calls.filter(({ id }) => !malformedReason(reply, id)).length;
  }),
  "approvals.rationaleChars": cut(async (size) => {
    const { execution } = await runReply({ text: filler(size), calls: [sh("ls")] }, {});
    return countFiller(execution.pending_approvals[0].rationale);
  }),
  "approvals.changedPaths": cut(
    async (size) => {
      const { driver, execution } = await runReply({ calls: [sh("ls")] }, {});
      writeFiles(driver.workspace, keyed(size, ""));
      const [{ changed_paths, explanation }] = (await driver.answer(execution, "approve")).pending_approvals;
      expect(explanation).toContain(`${size} files`);
      return changed_paths.length;
    },
    { far: 4 },
  ),
  "executions.jsonDepth": cut(
    (size) => countMatches(JSON.stringify(pruneArguments(nest(size - 1, {}, (a) => ({ a })))), /{/g),
    { far: 1000 },
  ),
  "shell.shownOutputBytes": cut(async (size) => countFiller((await print(size)).driver.lastResults()[0]), {
    far: 1000,
  }),
  "shell.shortestSecretChars": maskedFrom("PASSWORD"),
  "shell.shortestProviderKeyChars": maskedFrom("OPENAI_API_KEY"),

  "models.errorChars": cut(async (size) => {
    const { execution } = await runReply({ error: { status: 400, message: filler(size) } });
    return countFiller(execution.error.message);
  }),
  "models.schemaNodes": refused("too large", (size) => fitTools([{ properties: keyed(size - 1, { type: "string" }) }])),
  "models.schemaDepth": refused("too large", (size) => fitTools([nest(size, {}, (a) => ({ properties: { a } }))])),
  "models.chatTools": cut(
    (size) =>
      fitTools(
        times(size, () => ({})),
        () => {},
      ).length,
  ),

  "externalEngines.results": cut((size) => countFiller(formatCallResults(times(size, () => settled("Q"))).join())),
  "externalEngines.fullResultsChars": cut((size) => {
    const blocks = formatCallResults(times(size / 10_000, () => settled(filler(10_000))));
    return countFiller(blocks.filter((block) => !block.includes("left out")).join());
  }),
  "externalEngines.cutResultChars": cut((size) =>
    countFiller(formatCallResults([settled(filler(size)), settled("a".repeat(1e6))]).join()),
  ),
  "externalEngines.images": cut(async (size) => (await listPromptImages(size, "a")).length),
  "externalEngines.encodedImagesBytes": cut(
    async (size) => (await listPromptImages(16, filler(size / 16))).reduce((sum, it) => sum + it.base64.length, 0),
    { far: 8 },
  ),
  "externalEngines.bridgeRequestBytes": async (limit) => {
    const bridge = createBridge();
    afterThisTest(bridge.close);
    const route = await serveTools(bridge, { tools: [], call: async () => ({ text: "", isError: false }) });
    await refusedBody(/^413/, { ...route, json: { jsonrpc: "2.0", id: 1, method: "tools/list" } })(limit);
  },

  "plugins.errorChars": cut((size) => countFiller(formatReason(new Error(filler(size)))), { far: 1000 }),
  "executions.stalledTurns": refused(
    "recovery_exhausted",
    (stalledTurns) => throwIf(exhaustedEnding({ stalledTurns })?.error.code),
    { margin: 1 },
  ),
  "models.unreachableAttempts": refused(
    "given up",
    (attempts) => {
      const delay = computeRetryDelay({ unreachable: true }, { attempts, waitedMs: 0 }, DEFAULT_RETRY_POLICY, 0);
      throwIf(delay === undefined && "given up");
    },
    { margin: 1 },
  ),
  "builtInEngine.pdfBytes": (maxPdfBytes) =>
    refused(
      "read_file finds it",
      async (size) => {
        const hostPath = `${tempDir({ a: "%PDF-" })}/a`;
        truncateSync(hostPath, size);
        const attachment = { name: "a", mediaType: "application/pdf", hostPath, toolPath: "/a" };
        const { text, media } = await readAttachment(attachment, { maxPdfBytes });
        throwIf(!media && text);
      },
      { far: 1000 },
    )(maxPdfBytes),
  "externalEngines.interruptedCalls": cut((size) => {
    const past = { told: [], wasCutOff: false, interrupted: keyed(size, "aex/1/1") };
    return Object.keys(createCallTracker({ executionId: "aex" }, 2, past).interrupted()).length;
  }),
};
