import { z } from "zod";
import { shortNameSchema, variableNameSchema } from "./names.js";

/** The agents whose own shell and file tools Holdfast knows how to switch off. */
export const ACP_PROFILES = ["opencode", "claude-code"] as const;

export type AcpProfileName = (typeof ACP_PROFILES)[number];

export const acpDefinitionSchema = z.strictObject({
  agent: z.string().min(1).max(64).describe("A shipped profile, or an agent that the operator has listed."),
});

const word = z
  .string()
  .max(10_000)
  .regex(/^[^\0]*$/, "Remove the NUL character");

const listedAgentSchema = z
  .strictObject({
    command: word.min(1).describe("An absolute path, or a program on the PATH."),
    args: z.array(word).max(100).optional().describe("Its arguments."),
    env: z.record(variableNameSchema, word).optional().describe("Variables for its process."),
    profile: z.enum(ACP_PROFILES).optional().describe("The shipped profile that fits this command."),
    accept: z
      .literal("only-permission-requests-are-gated")
      .optional()
      .describe("Needed without a profile: whatever the agent does without asking is not gated."),
  })
  .refine(
    ({ profile, accept }) => (profile === undefined) !== (accept === undefined),
    "Give either a profile or accept: only-permission-requests-are-gated",
  );

export type ListedAcpAgent = z.infer<typeof listedAgentSchema>;

/** The operator's part. An agent definition can name a command, and never supply one. */
export const acpOperatorShape = {
  acp_agents: z
    .record(shortNameSchema, listedAgentSchema)
    .optional()
    .describe("ACP commands that agents may name in `acp.agent`."),
};
