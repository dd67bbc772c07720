// Single sign-on: the operator's settings, and the two requests with which the page trades a provider's word for a token.
import { z } from "zod";
import { LIMITS } from "../domain/limits.js";
import { secretVariableSchema } from "../domain/provider-definition.js";
import { ROLES, tokenRequestSchema } from "./access.js";

const word = z.string().min(1).max(LIMITS.signIn.wordChars);
const words = z.array(word).max(LIMITS.signIn.words);
const SECURE_OR_LOCAL = /^(https:|http:\/\/(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(\/|$))/i;

/** Any name that a sign-in or a token can have. */
export const personNameSchema = z
  .string()
  .regex(
    new RegExp(String.raw`^[\p{L}\p{N}][\p{L}\p{M}\p{N}_.@+'#|-]{0,${LIMITS.signIn.nameChars - 1}}$`, "u"),
    "Use a name that `holdfast tokens list` shows, or owner",
  );

export const ssoDefinitionSchema = z.strictObject({
  issuer: z
    .url({ protocol: /^https?$/, error: "Use the provider's issuer, like https://id.example.com" })
    .regex(SECURE_OR_LOCAL, "Use https, unless the provider runs on this machine")
    .describe("The OpenID Connect provider's issuer."),
  client_id: word.describe("As registered there, with `public_url` as the redirect address."),
  client_secret_env: secretVariableSchema
    .optional()
    .describe("The variable with its secret. A public client has none."),
  roles: z
    .partialRecord(z.enum(ROLES), words)
    .refine((roles) => Object.values(roles).some((groups) => groups.length > 0), "Name a group for at least one role")
    .describe("The groups that get each role. A person gets the highest, and with none cannot sign in."),
  name_claim: word.optional().describe("The claim that names a person. Default: `email`, if it is verified."),
  groups_claim: word.optional().describe("Default `groups`. May be a path, like `realm_access.roles`."),
  scopes: words.optional().describe("Besides `openid`. Default: `email`, `profile`, and `groups` if it is offered."),
  session_hours: z
    .number()
    .positive()
    .max(LIMITS.signIn.sessionHours)
    .optional()
    .describe(`How long a sign-in lasts. Default ${LIMITS.signIn.defaultSessionHours}.`),
  org_id: tokenRequestSchema.shape.org_id.describe("The org that people join. Default: the local org."),
});

const verifier = z
  .string()
  .regex(/^[\w.~-]{43,128}$/, "Use 43 to 128 random letters, digits and . _ ~ -")
  .describe("A random secret that only this attempt knows. It is the code verifier of PKCE.");

export const signInMethodsSchema = z.object({
  sso: z.string().nullable().describe("The host of the single sign-on provider, if there is one."),
});
export const signInStartSchema = z.strictObject({ verifier });
export const signInAddressSchema = z.object({ url: z.string().describe("Where to send the browser.") });
export const signInFinishSchema = z.strictObject({
  verifier,
  query: z.string().describe("The query string with which the provider sent the browser back."),
});

export type SsoDefinition = z.infer<typeof ssoDefinitionSchema>;
export type SignInMethods = z.infer<typeof signInMethodsSchema>;
