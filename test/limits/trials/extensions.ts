// The packages that an agent writes, and what their code returns.
import { expect } from "vitest";
import { manifestSchema } from "../../../src/api/extension-manifest.js";
import { describeSource } from "../../../src/extensions/exhibits.js";
import { checkPackage, checkSchema } from "../../../src/extensions/package.js";
import { call, extension, FREELY, manage, saying, startSession } from "../../extensions/fixtures.js";
import {
  countFiller,
  cut,
  filler,
  keyed,
  nest,
  refused,
  sized,
  type Trial,
  type Trials,
  throwIf,
  times,
} from "../trial.js";

const manifest = { id: "text.stats", tools: [{ name: "count", description: "Counts." }] };
const withFiles = (files: object) => ({ manifest, files: { "index.js": "", ...files } });

const inManifest = (key: string, make: (size: number) => unknown) =>
  refused(key, (size) => expect(manifestSchema.parse({ ...manifest, [key]: make(size) })[key]).toEqual(make(size)));

/** `run` calls a tool with this body, in which `size` is given, and returns what the model reads. */
const inRun =
  (body: string, makeTrial: (run: (size: number) => Promise<string>) => Trial, manifest = {}): Trial =>
  async (limit) => {
    const session = await startSession(FREELY);
    const tool = { name: "run", description: "Runs.", input_schema: { type: "object" } };
    const { define, activate } = extension(`export const run = async ({ size }, { workspace }) => { ${body} };`, {
      tools: [tool],
      ...manifest,
    });
    await session.work(define, activate);
    await makeTrial(async (size) => {
      const { tool_calls } = await session.work(call("run", { size }));
      throwIf(tool_calls[0].status !== "COMPLETED" && tool_calls[0].output);
      return session.driver.model.requests.at(-1).results[0].text;
    })(limit);
  };

const PRINT = `await new Promise((done) => process.stdout.write("Q".repeat(size), done)); return "ok";`;

export const EXTENSIONS: Trials = {
  "extensions.packageBytes": refused("make it smaller", (size) =>
    checkPackage(sized(size, (padding) => withFiles({ "a.txt": padding }))),
  ),
  "extensions.packageFiles": refused("merge some", (size) =>
    checkPackage(withFiles(keyed(size - 1, "", (it) => `${it}.js`))),
  ),
  "extensions.pathChars": refused("not a path inside", (size) =>
    checkPackage(withFiles({ [`${filler(size - 3)}.js`]: "" })),
  ),
  "extensions.schemaChars": refused("shorten it", (size) =>
    checkSchema(
      sized(size, (title) => ({ type: "object", title })),
      "schema",
    ),
  ),
  "extensions.schemaDepth": refused("flatten it", (size) =>
    checkSchema(
      nest(size, {}, (a) => ({ type: "object", properties: { a } })),
      "schema",
    ),
  ),
  "extensions.tools": inManifest("tools", (size) => times(size, (it) => ({ name: `t${it}`, description: "Runs." }))),
  "extensions.panels": inManifest("panels", (size) =>
    times(size, () => ({ title: "A", slot: "footer", file: "a.js" })),
  ),
  "extensions.heapMb": inManifest("limits", (size) => ({ heap_mb: size })),
  "extensions.cpuSeconds": inManifest("limits", (size) => ({ cpu_seconds: size })),
  "extensions.wallSeconds": inManifest("limits", (size) => ({ wall_seconds: size })),

  "extensions.resultBytes": inRun(`return "Q".repeat(size);`, (run) => refused("return less", run)),
  "extensions.printedBytes": inRun(PRINT, (run) => refused("printed over", run)),
  "extensions.shownPrintedChars": inRun(PRINT, (run) => cut(async (size) => countFiller(await run(size)))),
  "extensions.scratchFileBytes": inRun(
    `const fs = await import("node:fs"); fs.writeFileSync("a", ""); fs.truncateSync("a", size); return "ok";`,
    (run) => refused(/EFBIG|SIGXFSZ/, run),
  ),
  "extensions.configChars": async (limit) => {
    const [session, { define, revision }] = [await startSession(FREELY), saying("a")];
    await session.work(define);
    await refused("config is longer", async (size) => {
      const { tool_calls } = await session.work(manage("activate", { revision, config: sized(size, (a) => ({ a })) }));
      throwIf(tool_calls[0].status !== "COMPLETED" && tool_calls[0].output);
    })(limit);
  },
  "extensions.perOwner": cut(
    async (size) => {
      const definitions = times(size, (it) => extension(`export const say = () => 1;`, { id: `e${it}` }).define);
      const { tool_calls } = await (await startSession(FREELY)).work(definitions);
      return tool_calls.filter(({ status }) => status === "COMPLETED").length;
    },
    { far: 3 },
  ),
  "extensions.diffLines": refused("rewritten", (size) => {
    const [before, after] = ["", "a\n".repeat(size)].map((text) => ({
      revision: "",
      content: withFiles({ "a.js": text }),
    }));
    throwIf(JSON.stringify(describeSource(after.content, before)).includes("(rewritten)") && "rewritten");
  }),
  "extensions.sentBytes": inRun(
    `for (let left = size; left > 0; left -= 2 ** 20) await workspace.write("a", "Q".repeat(2 ** 20)); return "ok";`,
    (run) => refused("returned or wrote over", run, { margin: 2 ** 20 }),
    { rights: { workspace: "write" } },
  ),
  "extensions.revisions": cut(
    async (size) => {
      const { driver, work } = await startSession(FREELY);
      await work(times(size, (index) => saying(String(index)).define));
      return driver.model.requests.at(-1).results.filter(({ text }) => !text.includes("One task can hold")).length;
    },
    { far: 2 },
  ),
};
