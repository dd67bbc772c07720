import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { chatOperatorShape } from "../api/chat.js";
import { ssoDefinitionSchema } from "../api/sign-in.js";
import { webhookDefinitionSchema } from "../api/webhooks.js";
import { acpOperatorShape } from "../domain/agent-definition.js";
import { type Environment, pickVariables } from "../domain/environment.js";
import { LIMITS } from "../domain/limits.js";
import { modelOperatorShape } from "../domain/provider-definition.js";
import { checkOperatorFile } from "./shield.js";
import { EmptyFileError, readUserFile } from "./user-file.js";

const PACKAGE_NAME = /(@\w[\w.-]*\/)?\w[\w.-]*/;
const PATH = /\.{0,2}\/[^\0]+/;

export const operatorFileSchema = z.strictObject({
  $schema: z.string().max(2000).optional(),
  public_url: z
    .url({ protocol: /^https?$/, error: "Use an address like https://holdfast.example.com" })
    .optional()
    .describe("Where people reach the page. Notices link to it, and its host is allowed."),
  allowed_hosts: z
    .array(z.string().regex(/^[\w.-]{1,253}(:\d{1,5})?$/, "Use a host's name alone, like holdfast.example.com"))
    .max(LIMITS.api.allowedHosts)
    .optional()
    .describe("Further names that the control plane answers to."),
  sso: ssoDefinitionSchema.optional().describe("Single sign-on by OpenID Connect. Needs `public_url`."),
  webhooks: z
    .array(webhookDefinitionSchema)
    .max(LIMITS.webhooks.receivers)
    .optional()
    .describe("Told when an execution waits or ends."),
  ...chatOperatorShape,
  retention_days: z
    .number()
    .positive()
    .max(LIMITS.operations.retentionDays)
    .optional()
    .describe("Sessions that have been idle this long are deleted. Default: none is."),
  plugins: z
    .array(
      z
        .string()
        .max(LIMITS.plugins.nameChars)
        .regex(
          new RegExp(`^(${PACKAGE_NAME.source}|${PATH.source})$`),
          "Use a package's name without a version, or a directory that starts with ./ or /",
        ),
    )
    .max(LIMITS.plugins.listed)
    .optional()
    .describe("Packages that bring harnesses. Where two claim one model, the first wins."),
  required_harnesses: z
    .array(z.string().min(1).max(LIMITS.plugins.harnessIdChars))
    .max(LIMITS.plugins.listed)
    .optional()
    .describe("A worker does not start unless these boot."),
  ...acpOperatorShape,
  ...modelOperatorShape,
});

export type OperatorFile = z.infer<typeof operatorFileSchema>;

/** The operator's settings, from `config.yaml` in the home. Without that file there are none. */
export async function loadOperatorFile(home: string): Promise<OperatorFile> {
  const path = ["yaml", "yml", "json"].map((ending) => join(home, `config.${ending}`)).find(existsSync);
  if (!path) return {};
  const file = await readUserFile(path, operatorFileSchema).catch((error: unknown): OperatorFile => {
    // It holds no rules: without its settings, nothing more is allowed.
    if (error instanceof EmptyFileError) return {};
    throw error;
  });
  if (file.providers || file.sso || file.ntfy || file.slack) checkOperatorFile(path);
  return file;
}

/** The values of the variables that the chat and sign-on settings name, by those names. */
export function pickOperatorSecrets(environment: Environment, { ntfy = [], slack = [], sso }: OperatorFile) {
  const settings = [...ntfy, ...slack, sso ?? {}].flatMap((definition) => Object.entries(definition));
  const names = settings.flatMap(([key, name]) => (key.endsWith("_env") ? String(name) : []));
  return pickVariables(environment, names);
}
