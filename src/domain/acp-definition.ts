import { z } from "zod";

/** The agents whose own shell and file tools Holdfast knows how to switch off. */
export const ACP_PROFILES = ["opencode", "claude-code"] as const;

export type AcpProfileName = (typeof ACP_PROFILES)[number];

export const acpDefinitionSchema = z.strictObject({
  agent: z.string().min(1).max(64).describe("A shipped profile, or an agent that the operator has listed."),
});

export type AcpDefinition = z.infer<typeof acpDefinitionSchema>;

const word = z
  .string()
  .max(10_000)
  .regex(/^[^\0]*$/, "Remove the NUL character");

const listedAgentSchema = z
  .strictObject({
    command: word.min(1).describe("An absolute path, or a program on the PATH."),
    args: z.array(word).max(100).optional(),
    env: z.record(z.string().regex(/^[A-Za-z_]\w{0,127}$/, "Use an environment variable's name"), word).optional(),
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
    .record(
      z.string().regex(/^[A-Za-z0-9][\w-]{0,63}$/, "Use up to 64 letters, digits, dashes and underscores"),
      listedAgentSchema,
    )
    .optional()
    .describe("ACP commands that agents may name in `acp.agent`."),
};
