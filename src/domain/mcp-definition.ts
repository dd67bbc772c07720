import { z } from "zod";
import { LIMITS } from "./limits.js";

const text = z.string().max(65_536);
const seconds = z.number().positive().max(LIMITS.mcp.timeoutSeconds);

const common = {
  disabled: z.boolean().optional().describe("Leaves the server out."),
  connect_timeout_seconds: seconds
    .optional()
    .describe(`To start, connect and list the tools. Default ${LIMITS.mcp.defaultConnectSeconds}.`),
  timeout_seconds: seconds.optional().describe(`The deadline of each call. Default ${LIMITS.mcp.defaultCallSeconds}.`),
};

const stdioServerSchema = z.strictObject({
  type: z.literal("stdio").optional().describe("May be left out."),
  command: text.min(1).describe("The program alone; its arguments go in `args`."),
  args: z.array(text).max(1000).optional().describe("Its arguments."),
  env: z
    .record(z.string().regex(/^[^=\0]+$/, "Use an environment variable's name"), text)
    .optional()
    .describe("Its variables."),
  cwd: text.min(1).optional().describe("Default: the workspace."),
  ...common,
});

const httpServerSchema = z.strictObject({
  type: z
    .enum(["http", "streamable-http"], "Only stdio and streamable HTTP servers are supported; set it to http")
    .optional()
    .describe("May be left out."),
  url: text
    .regex(/^(?:https?:\/\/\S|\$\{)/, "Give a URL that starts with http:// or https://")
    .describe("Its address."),
  headers: z
    .record(z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, "Use an HTTP header's name"), text)
    .optional()
    .describe("Sent with each request."),
  ...common,
});

const unusableServerSchema = z.strictObject({
  unusable: text.describe("Why an entry of a shared file cannot be used. Holdfast sets it, and shows it as a notice."),
  disabled: common.disabled,
});

export const usableServerSchema = z.union([stdioServerSchema, httpServerSchema]);
export const mcpServerDefinitionSchema = z.union([stdioServerSchema, httpServerSchema, unusableServerSchema]);

export type McpServerDefinition = z.infer<typeof mcpServerDefinitionSchema>;
export type UsableServerDefinition = z.infer<typeof usableServerSchema>;
export type StdioServerDefinition = z.infer<typeof stdioServerSchema>;
export type HttpServerDefinition = z.infer<typeof httpServerSchema>;
