// What `config.yaml` says about models.
import { z } from "zod";
import { COMMAND_VARIABLES } from "./environment.js";
import { EFFORTS, HEADER_NAME, HEADER_VALUE, isUsableAddress } from "./providers.js";

const providerName = z
  .string()
  .regex(/^(?!cursor$)[a-z][\w.-]{0,63}$/i, "Use a name like my-gateway, without a colon, and not cursor");

export const secretVariableSchema = z
  .string()
  .regex(/^[A-Za-z_]\w{0,127}$/, "Give the name of the variable that holds the key, not the key")
  .refine((name) => !COMMAND_VARIABLES.some((other) => other === name), "Commands get this variable; use another");

const providerSchema = z.strictObject({
  protocol: z.enum(["messages", "responses", "chat"]).describe("The API that the server speaks."),
  base_url: z
    .string()
    .max(2000)
    .refine(isUsableAddress, "Use an address like https://llm.example.com/v1, without a user name or password")
    .describe("The server's address."),
  key_env: secretVariableSchema.optional().describe("The variable that holds the key."),
  headers: z
    .record(
      z.string().regex(HEADER_NAME, "Use a header's name, like X-Team"),
      z.union([z.string().max(8192).regex(HEADER_VALUE, "Use one line of ASCII"), z.number().transform(String)]),
    )
    .optional()
    .describe("Sent with each request."),
});

export const effortSchema = z.enum(EFFORTS).describe("How hard the model thinks. Default: the provider's.");

export const modelIdSchema = z.string().regex(/^[\w.-]+:\S/, "Name a model as <provider>:<name>");

const settingsSchema = z.strictObject({
  context_window: z.int().min(1024).optional().describe("In tokens. A summary is made at 80% of it."),
  max_output_tokens: z.int().positive().optional().describe("The limit of one reply, thinking included."),
  effort: effortSchema.optional(),
});

export const modelOperatorShape = {
  providers: z.record(providerName, providerSchema).optional().describe("Their models are named <name>:<model>."),
  models: z.record(modelIdSchema, settingsSchema).optional().describe("Settings that outrank the built-in catalogue."),
};
