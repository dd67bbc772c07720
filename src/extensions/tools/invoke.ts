// A tool of an extension is called by its own name or through `invoke_tool`. Both are the same call.
import { z } from "zod";
import { jsonObjectSchema } from "../../api/common.js";
import type { JsonObject } from "../../domain/json.js";
import { firstChars as headOf } from "../../domain/text.js";
import { defineArguments, neverRepeat, type Tool } from "../../tools/tool.js";
import { fault } from "../fault.js";
import { type ActiveTool, activeToolsOf } from "../holdings.js";
import { checkValue } from "../input-schema.js";
import { runCode } from "../run-code.js";
import { effectOf, termsFor, type Workshop } from "../workshop.js";

const MAX_MESSAGE_INPUT_CHARS = 200;

type Invocation = ActiveTool & { input: JsonObject };

const invokeArguments = defineArguments(
  z.strictObject({ name: z.string().max(200).describe("The tool's name."), input: jsonObjectSchema.optional() }),
);

function invocationOf(tool: ActiveTool, input: JsonObject): Invocation {
  checkValue(tool.declaration.input_schema, input, "input");
  return { ...tool, input };
}

function invoking(workshop: Workshop): Omit<Tool<Invocation>, "name" | "description" | "inputSchema" | "parse"> {
  return {
    serial: true,
    describe({ extension, declaration, input }) {
      const text = JSON.stringify(input);
      const head = headOf(text, MAX_MESSAGE_INPUT_CHARS);
      return `Call extension tool ${extension.extensionId}/${declaration.name}: ${head}${head === text ? "" : "…"}`;
    },
    effect: ({ extension, declaration }) => effectOf(workshop, extension, declaration.name),
    exhibits: ({ extension }) => [termsFor(workshop, extension)],
    run(call, { signal }) {
      const { extension, declaration, input } = call.args;
      return runCode(workshop, { call, extension, signal, task: { kind: "call", tool: declaration.name, input } });
    },
    recover: neverRepeat,
  };
}

export function invokeTool(workshop: Workshop): Tool<Invocation> {
  return {
    ...invoking(workshop),
    name: "invoke_tool",
    description: "Calls a tool of an active extension. Use it when that tool is not yet in your list of tools.",
    inputSchema: invokeArguments.inputSchema,
    parse(args) {
      const { name, input = {} } = invokeArguments.parse(args);
      const tools = activeToolsOf(workshop.holdings);
      const tool = tools.find(({ declaration }) => declaration.name === name);
      if (tool) return invocationOf(tool, input);
      const names = tools.map(({ declaration }) => declaration.name).join(", ");
      throw fault(
        `No active extension has a tool ${JSON.stringify(name)}; ${names ? `use one of: ${names}` : "activate one first"}.`,
      );
    },
  };
}

export function activeTools(workshop: Workshop): Tool<Invocation>[] {
  return activeToolsOf(workshop.holdings).map((tool) => ({
    ...invoking(workshop),
    name: tool.declaration.name,
    description: tool.declaration.description,
    inputSchema: { type: "object", properties: {}, ...tool.declaration.input_schema },
    parse: (input) => invocationOf(tool, input),
  }));
}
