import { z } from "zod";
import { argumentsOf, neverRepeat, type Tool } from "../../tools/tool.js";
import { fault } from "../fault.js";
import type { Configured } from "../holdings.js";
import { extensionIdSchema, revisionSchema } from "../manifest.js";
import { testFilesOf } from "../package.js";
import { runCode } from "../run-code.js";
import { effectOf, reviewOf, type Workshop } from "../workshop.js";
import { configArgument, configured } from "./configuration.js";

const testArguments = argumentsOf(
  z.strictObject({ id: extensionIdSchema, revision: revisionSchema, config: configArgument }),
);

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
      if (testFilesOf(extension.content).length > 0) return extension;
      throw fault("This revision has no tests; define one with a file such as index.test.js.");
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
