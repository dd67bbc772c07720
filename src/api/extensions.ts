import { z } from "zod";
import { jsonObjectSchema, time } from "./common.js";
import { toolCallSchema } from "./executions.js";
import { manifestSchema, revisionSchema, SLOTS } from "./extension-manifest.js";

const address = { owner_id: z.string().describe("A session's id or an agent's."), id: z.string() };

export const extensionSchema = z.object({
  ...address,
  state: z.enum(["draft", "active", "stopped"]).describe("`draft` until a revision has been activated."),
  revision: z.string().nullable().describe("The revision that was activated last."),
  config: jsonObjectSchema,
  previous_revision: z.string().nullable().describe("What a rollback goes to."),
  latest_revision: z.string().describe("The revision that was defined last. Nobody need have approved it."),
  manifest: manifestSchema.describe("That of `revision`, or else of `latest_revision`."),
  updated_at: time,
});

export const extensionSourceSchema = z.object({
  revision: z.string(),
  manifest: manifestSchema,
  files: z.record(z.string(), z.string()),
});

export const extensionSetSchema = z.object({
  digest: z.string(),
  call_id: z.string().nullable().describe("The activation that made it. Null for the execution's first."),
  created_at: time,
  members: z.array(z.object({ ...address, revision: z.string(), config: jsonObjectSchema })),
});

export const panelSchema = z.object({
  ...address,
  revision: z.string(),
  title: z.string(),
  slot: z.enum(SLOTS),
  file: z.string(),
  config: jsonObjectSchema,
  calls: z
    .array(toolCallSchema.pick({ tool: true, status: true, output: true }).extend({ input: jsonObjectSchema }))
    .describe("The session's latest calls to the extension's tools, oldest first."),
});

export const promotionSchema = z.strictObject({
  agent: z.string().min(1).max(200).describe("A stored agent's name or id."),
  revision: revisionSchema.describe("The active revision, quoted so that no other is promoted."),
});

export const safeModeSchema = z.object({ on: z.boolean(), set_by: z.string().optional(), set_at: time.optional() });

export type Extension = z.infer<typeof extensionSchema>;
export type ExtensionSource = z.infer<typeof extensionSourceSchema>;
export type ExtensionSet = z.infer<typeof extensionSetSchema>;
export type Panel = z.infer<typeof panelSchema>;
export type Promotion = z.infer<typeof promotionSchema>;
export type SafeMode = z.infer<typeof safeModeSchema>;
