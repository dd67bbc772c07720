import { z } from "zod";
import { extensionIdSchema, revisionSchema } from "../../api/extension-manifest.js";
import { defineArguments, neverRepeat, type Tool } from "../../tools/tool.js";
import { fault } from "../fault.js";
import type { Configured } from "../holdings.js";
import { type Package, testFilesOf } from "../package.js";
import { runCode } from "../run-code.js";
import { effectOf, reviewOf, type Workshop } from "../workshop.js";
import { configArgument, configured } from "./configuration.js";

const testArguments = defineArguments(
  z.strictObject({ id: extensionIdSchema, revision: revisionSchema, config: configArgument }),
);

/** Spares a person the reading of a run that cannot pass. */
function checkHasTests(content: Package): void {
  const paths = testFilesOf(content);
  if (paths.length === 0) throw fault("This revision has no tests; define one with a file such as index.test.js.");
  const empty = paths.find((path) => !/\bexport\b/.test(content.files[path] ?? ""));
  if (empty) throw fault(`${empty} exports nothing; export a function for each test, and do not use node:test.`);
}

export function testTool(workshop: Workshop): Tool<Configured> {
  return {
    name: "test_extension",
    description:
      "Runs the *.test.js files of a revision, with the rights that its manifest asks for. A person approves each run.",
    inputSchema: testArguments.inputSchema,
    serial: true,
    parse(args) {
      const { id, revision, config } = testArguments.parse(args);
      const extension = configured(workshop.holdings, id, revision, config);
      checkHasTests(extension.content);
      return extension;
    },
    describe: ({ extensionId, revision }) => `Test extension ${extensionId} at ${revision.slice(0, 12)}`,
    effect: (extension) => effectOf(workshop, extension),
    exhibits: (extension) => reviewOf(workshop, extension),
    run: (call, { signal }) =>
      runCode(workshop, {
        ...{ call, signal, extension: call.args },
        task: { kind: "test", files: testFilesOf(call.args.content) },
      }),
    recover: neverRepeat,
  };
}
