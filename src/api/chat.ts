// What `config.yaml` says about Slack and ntfy.
import { z } from "zod";
import { LIMITS } from "../domain/limits.js";
import { secretVariableSchema } from "../domain/provider-definition.js";
import { personNameSchema } from "./sign-in.js";
import { audienceShape, receiverUrlSchema } from "./webhooks.js";

const ntfySchema = z
  .strictObject({
    url: receiverUrlSchema.describe("The server, such as `https://ntfy.sh`."),
    person: personNameSchema.describe("Whose topic it is: a token's name, a name from single sign-on, or `owner`."),
    topic_env: secretVariableSchema.optional().describe("The variable with the topic. Whoever reads it can decide."),
    topic: z
      .string()
      .regex(/^[\w-]{1,64}$/, "Use up to 64 letters, digits, - and _")
      .optional()
      .describe("In place of `topic_env`, for a topic that only its person may read. Needs `token_env`."),
    token_env: secretVariableSchema.optional().describe("The variable with an access token that may write there."),
    ...audienceShape,
  })
  .refine(({ topic, topic_env }) => !topic !== !topic_env, "Give either topic_env or topic")
  .refine(({ topic, token_env }) => !topic || token_env, {
    path: ["topic"],
    error: "An open topic's name is its password; put it in a variable, and name that in topic_env",
  });

const slackSchema = z
  .strictObject({
    channel: z
      .string()
      .regex(/^[CG][A-Z0-9]{2,30}$/, "Use the channel's id, like C0123456789, not its name")
      .describe("The id of a channel that the app has been invited to."),
    token_env: secretVariableSchema.describe("The variable with the bot token, `xoxb-…`."),
    app_token_env: secretVariableSchema
      .optional()
      .describe("The variable with an app-level token, `xapp-…`. Presses then come by Socket Mode."),
    signing_secret_env: secretVariableSchema
      .optional()
      .describe("The variable with the signing secret. Presses then come to `/hooks/slack`."),
    people: z
      .record(z.string().regex(/^[UW][A-Z0-9]{2,30}$/, "Use a member id, like U0123456789"), personNameSchema)
      .describe("For each Slack member id: a token's name, a name from single sign-on, or `owner`."),
    url: receiverUrlSchema.optional().describe("Slack's API. Default `https://slack.com/api/`."),
    ...audienceShape,
  })
  .refine(
    ({ app_token_env, signing_secret_env }) => !app_token_env !== !signing_secret_env,
    "Give either app_token_env, for Socket Mode, or signing_secret_env",
  );

export const chatOperatorShape = {
  ntfy: z
    .array(ntfySchema)
    .max(LIMITS.chat.receivers)
    .optional()
    .describe("Topics from which one person each decides."),
  slack: z.array(slackSchema).max(LIMITS.chat.receivers).optional().describe("Channels from which people decide."),
};

export type NtfyDefinition = z.infer<typeof ntfySchema>;
export type SlackDefinition = z.infer<typeof slackSchema>;
export type ChatSettings = { ntfy?: NtfyDefinition[]; slack?: SlackDefinition[] };
