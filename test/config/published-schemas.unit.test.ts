import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { z } from "zod";
import { agentDefinitionSchema } from "../../src/domain/agent-definition.js";
import { operatorPolicySchema } from "../../src/domain/policy-definition.js";

const servers = z
  .union([agentDefinitionSchema.shape.mcp_servers.unwrap(), z.string()])
  .optional()
  .describe("MCP servers by name, or the path of a JSON file that lists them.");

/** The JSON Schemas in `schema/`, by file name. Draft 7 is the one that every editor reads. */
function publishedSchemas(): Record<string, object> {
  const publish = (schema: z.ZodType, title: string) =>
    z.toJSONSchema(schema.meta({ title }), { target: "draft-7", io: "input" });
  return {
    "agent.schema.json": publish(
      agentDefinitionSchema.extend({ mcp_servers: servers, mcpServers: servers }),
      "Holdfast agent",
    ),
    "policy.schema.json": publish(operatorPolicySchema, "Holdfast operator policy"),
  };
}

// After changing a definition, `npm test -- test/config/published-schemas -u` writes them again.
test.each(Object.entries(publishedSchemas()))("schema/%s is current", async (name, schema) => {
  await expect(`${JSON.stringify(schema, null, 2)}\n`).toMatchFileSnapshot(`../../schema/${name}`);
});

test("the agent's schema takes a definition and refuses an unknown key", () => {
  const validate = new Ajv({ strict: false }).compile(publishedSchemas()["agent.schema.json"]);
  expect(validate({ policy: { ask: ["make", { rule: "deploy", approvers: 2 }] }, mcp_servers: ".mcp.json" })).toBe(
    true,
  );
  expect(validate({ policy: { alow: [] } })).toBe(false);
});
