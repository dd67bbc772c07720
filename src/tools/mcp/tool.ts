import type { JsonSchemaType, Tool as ListedTool } from "@modelcontextprotocol/client";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/client/validators/ajv";
import { HoldfastError, messageOf } from "../../domain/errors.js";
import { digestOf } from "../../domain/ids.js";
import type { JsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import type { Mask } from "../../domain/mask.js";
import { headOf } from "../../domain/text.js";
import { toPlainObjectSchema } from "../../models/acceptable.js";
import { neverRepeat, type Tool } from "../tool.js";
import { readResult } from "./result.js";
import type { McpServer } from "./server.js";

const MAX_NAME_CHARS = 64;
const MAX_MESSAGE_ARGUMENT_CHARS = 200;

/** A name that every provider takes. It depends on nothing but the pair, so it means the same tool in every turn. */
export function toolNameOf(server: string, tool: string): string {
  const name = `mcp__${server}__${tool}`;
  if (name.length <= MAX_NAME_CHARS && /^[\w-]+$/.test(name) && !/__|_$/.test(server)) return name;
  const suffix = `_${digestOf([server, tool]).slice(0, 12)}`;
  return name.replace(/[^\w-]/g, "_").slice(0, MAX_NAME_CHARS - suffix.length) + suffix;
}

export function mcpToolOf(listed: ListedTool, server: McpServer, mask: Mask): Tool {
  const title = `${server.name}/${listed.name}`;

  return {
    name: toolNameOf(server.name, listed.name),
    description: headOf(mask.text(listed.description || listed.title || title), LIMITS.mcp.descriptionChars),
    inputSchema: mask.json(toPlainObjectSchema(listed.inputSchema as JsonObject)),
    parse: parserOf(listed),
    describe(args) {
      const text = JSON.stringify(args);
      const head = headOf(text, MAX_MESSAGE_ARGUMENT_CHARS);
      return `Call MCP tool ${title}: ${head}${head === text ? "" : "…"}`;
    },
    effect: () => ({ kind: "mcp", server: server.name, tool: listed.name }),
    async run({ args }, { signal }) {
      const answer = await server.call(listed, args, signal);
      if (answer.kind === "answered") return readResult(answer.result);
      const text =
        answer.kind === "not_run"
          ? `The MCP server "${server.name}" did not run the call: ${answer.cause}.`
          : `The call to the MCP server "${server.name}" failed: ${answer.cause}. It may have had its effect all the ` +
            "same, and it was not repeated. Check before you call it again.";
      return { kind: "finished", failed: true, text };
    },
    recover: neverRepeat,
  };
}

function parserOf({ inputSchema }: ListedTool): Tool["parse"] {
  // Compiled at the first call: a turn uses few of a server's tools.
  let validate: ReturnType<AjvJsonSchemaValidator["getValidator"]> | undefined;
  return (args) => {
    try {
      validate ??= new AjvJsonSchemaValidator().getValidator(inputSchema as JsonSchemaType);
    } catch (error) {
      throw new HoldfastError(
        "invalid_arguments",
        `The tool cannot be used: its schema is broken (${messageOf(error)}).`,
      );
    }
    const { valid, errorMessage } = validate(args);
    if (valid) return args;
    throw new HoldfastError("invalid_arguments", `The arguments are not valid: ${errorMessage}.`);
  };
}
