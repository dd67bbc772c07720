import { z } from "zod";
import { LIMITS } from "../domain/limits.js";
import { jsonObjectSchema } from "./common.js";

export const SLOTS = ["sidebar", "footer", "overlay"] as const;

/** The names of Holdfast's own tools for extensions. */
export const EXTENSION_TOOLS = {
  define: "define_extension",
  test: "test_extension",
  manage: "manage_extension",
  invoke: "invoke_tool",
} as const;

export const DEFAULT_LIMITS = {
  heap_mb: LIMITS.extensions.defaultHeapMb,
  cpu_seconds: LIMITS.extensions.defaultCpuSeconds,
  wall_seconds: LIMITS.extensions.defaultWallSeconds,
};

export const extensionIdSchema = z
  .string()
  .max(64)
  .regex(
    /^[a-z][a-z0-9_-]*(\.[a-z0-9][a-z0-9_-]*)*$/,
    "Use lower-case words joined by dots or dashes, like text.stats",
  );

export const revisionSchema = z.string().regex(/^[0-9a-f]{64}$/, "Give a revision's whole hash, all 64 characters");

const toolSchema = z.strictObject({
  name: z.string().regex(/^[a-z][a-z0-9_]{0,39}$/, "Use up to 40 lower-case letters, digits and underscores"),
  description: z.string().min(1).max(2000),
  input_schema: jsonObjectSchema.optional().describe("A JSON Schema of type object, without $ref, pattern or format."),
});

const panelSchema = z.strictObject({
  title: z.string().min(1).max(60),
  slot: z.enum(SLOTS),
  file: z.string().max(LIMITS.extensions.pathChars).describe("The panel's script in the package."),
});

export const manifestSchema = z.strictObject({
  id: extensionIdSchema,
  description: z.string().max(500).optional(),
  tools: z.array(toolSchema).max(LIMITS.extensions.tools).optional(),
  panels: z.array(panelSchema).max(LIMITS.extensions.panels).optional(),
  rights: z
    .strictObject({ workspace: z.enum(["none", "read", "write"]).optional(), network: z.boolean().optional() })
    .optional()
    .describe("None by default. Ask for as little as will do: the approver sees them."),
  limits: z
    .strictObject({
      heap_mb: z.int().min(32).max(LIMITS.extensions.heapMb).optional(),
      cpu_seconds: z.int().min(1).max(LIMITS.extensions.cpuSeconds).optional(),
      wall_seconds: z.int().min(1).max(LIMITS.extensions.wallSeconds).optional(),
    })
    .optional()
    .describe(
      `For each run. By default ${DEFAULT_LIMITS.heap_mb} MB, ${DEFAULT_LIMITS.cpu_seconds} s of CPU and ${DEFAULT_LIMITS.wall_seconds} s in all.`,
    ),
  config_schema: jsonObjectSchema.optional().describe("What the configuration must satisfy; like input_schema."),
});

export type Manifest = z.infer<typeof manifestSchema>;
export type ToolDeclaration = z.infer<typeof toolSchema>;
export type Rights = Required<NonNullable<Manifest["rights"]>>;
export type Limits = typeof DEFAULT_LIMITS;

export const NO_RIGHTS: Rights = { workspace: "none", network: false };

export const resolveRights = ({ rights }: Manifest): Rights => ({ ...NO_RIGHTS, ...rights });
export const listToolNames = ({ tools = [] }: Manifest): string[] => tools.map(({ name }) => name);
