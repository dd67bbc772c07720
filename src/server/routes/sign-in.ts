import type { Context } from "hono";
import { newTokenSchema } from "../../api/access.js";
import { signInAddressSchema, signInFinishSchema, signInMethodsSchema, signInStartSchema } from "../../api/sign-in.js";
import { signIn, signOut } from "../../control/sign-in.js";
import { HoldfastError } from "../../domain/errors.js";
import type { ApiEnv } from "../http/context.js";
import type { IdentityProvider } from "../identity-provider.js";
import { openRoute, route } from "../route.js";

export const signInRoutes = {
  listSignInMethods: openRoute("GET /auth/methods", {
    summary: "Say whether there is single sign-on",
    reply: [200, "The ways in, besides a token.", signInMethodsSchema],
    async handle(_control, { c }) {
      const issuer = c.var.services.identityProvider?.definition.issuer;
      return { sso: issuer ? new URL(issuer).host : null };
    },
  }),

  startSignIn: openRoute("POST /auth/start", {
    summary: "Begin a single sign-on",
    body: signInStartSchema,
    reply: [200, "The provider's address.", signInAddressSchema],
    handle: async (_control, { body, c }) => ({ url: await requireProvider(c).buildAddress(body.verifier) }),
  }),

  finishSignIn: openRoute("POST /auth/finish", {
    summary: "Trade the provider's answer for a token that expires",
    body: signInFinishSchema,
    reply: [201, "The token.", newTokenSchema],
    async handle(control, { body, c }) {
      const provider = requireProvider(c);
      return signIn(control, provider.definition, await provider.verify(body.verifier, body.query));
    },
  }),

  signOut: route("POST /auth/sign-out", signOut, {
    summary: "End the caller's single sign-on. Any other token stays valid",
    reply: [204, "It has ended."],
    async handle(end, { c }) {
      await end();
      c.var.services.streams.wake();
    },
  }),
};

function requireProvider(c: Context<ApiEnv>): IdentityProvider {
  const { identityProvider } = c.var.services;
  if (identityProvider) return identityProvider;
  throw new HoldfastError("not_found", "This control plane has no single sign-on; use a token.");
}
