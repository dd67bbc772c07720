import { type BuiltInTool, runAgain, SUBMIT_RESULT } from "./tool.js";

/** The tool through which a model hands over its structured result. Only a valid one completes. */
export const submitResultTool: BuiltInTool = {
  name: SUBMIT_RESULT,
  traits: { readOnly: false, changesFiles: "never" },
  async create({ outputSchema }) {
    if (!outputSchema) return undefined;
    const { resultArguments } = await import("./output-schema.js");
    return {
      description: "Hand over the structured result of the task. Call it before you finish; the last valid one counts.",
      ...resultArguments(outputSchema),
      describe: () => "Submit the result",
      effect: () => ({ kind: "none" }),
      run: async () => ({ kind: "finished", text: "The result is recorded." }),
      recover: runAgain,
    };
  },
};
