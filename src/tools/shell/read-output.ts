import { z } from "zod";
import { LIMITS } from "../../domain/limits.js";
import { outputKeyOf } from "../../store/blobs.js";
import { argumentsOf, type BuiltInTool, READ_ONLY, runAgain, type ToolBehavior, type ToolScope } from "../tool.js";
import { textOf, withWholeEnd, withWholeStart } from "./output-text.js";

const schema = z.strictObject({
  // The id becomes part of a blob's key, so it must not be able to name another session's.
  call_id: z
    .string()
    .regex(/^\w[\w.:-]{0,127}$/, "Give the call id that the shortened result names")
    .describe("The id that the shortened result names."),
  offset: z.int().nonnegative().optional().describe("The byte to start at. Default 0."),
});

export const readOutputTool: BuiltInTool = { name: "read_output", traits: READ_ONLY, create: createReadOutput };

function createReadOutput(scope: ToolScope): ToolBehavior<z.infer<typeof schema>> {
  return {
    description: "Reads, a page at a time, the output of an earlier call whose result was too long to show whole.",
    ...argumentsOf(schema),
    describe: (args) => `Read the output of ${args.call_id}`,
    effect: () => ({ kind: "none" }),
    recover: runAgain,
    async run({ args: { call_id: callId, offset = 0 } }) {
      const failure = (text: string) => ({ kind: "finished", text, failed: true }) as const;
      const slice = await scope.blobs.read(outputKeyOf(scope.sessionId, callId), offset, LIMITS.shell.shownOutputBytes);
      if (!slice) return failure(`No output is kept for ${callId}. Only a result that was shortened has any.`);
      const { size } = slice;
      if (offset >= size) return failure(`The offset ${offset} is past the end: ${size} bytes are kept.`);

      const isLast = offset + slice.bytes.length >= size;
      const bytes = isLast ? slice.bytes : withWholeEnd(slice.bytes);
      const end = offset + bytes.length;
      const next = isLast ? "This is the end." : `The next offset is ${end}.`;
      return {
        kind: "finished",
        text: `${textOf(withWholeStart(bytes))}\n[Bytes ${offset} to ${end} of ${size}. ${next}]`,
      };
    },
  };
}
