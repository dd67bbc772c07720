// OpenID Connect's code flow. Nothing is kept between its two steps, so any control plane can finish what another began.
import { createHash, randomUUID } from "node:crypto";
import * as oidc from "openid-client";
import type { SsoDefinition } from "../api/sign-in.js";
import type { Claims } from "../control/sign-in.js";
import type { Environment } from "../domain/environment.js";
import { errorMessage, HoldfastError, systemErrorCode } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";

export type IdentityProvider = ReturnType<typeof createIdentityProvider>;

/** A stolen code is useless without the verifier, even at a provider that ignores PKCE. */
const derive = (purpose: "state" | "nonce", verifier: string): string =>
  createHash("sha256").update(`${purpose} ${verifier}`).digest("base64url");

export function createIdentityProvider(
  definition: SsoDefinition,
  publicUrl: string | undefined,
  environment: Environment,
) {
  const { client_secret_env: variable } = definition;
  const secret = variable && environment[variable]?.trim();
  if (variable && !secret)
    throw new HoldfastError("invalid_config", `sso.client_secret_env names ${variable}, which is not set; set it.`);
  if (!publicUrl)
    throw new HoldfastError("invalid_config", "sso needs public_url, to which the provider sends people back; add it.");
  const pageUrl = new URL(publicUrl.replace(/\/?$/, "/"));
  const issuer = new URL(definition.issuer);
  let discovered: Promise<oidc.Configuration> | undefined;

  /** On first use, so that a provider that is away stops neither the start nor those who hold tokens. */
  function discover(): Promise<oidc.Configuration> {
    const options = {
      timeout: LIMITS.signIn.providerMs / 1000,
      execute: issuer.protocol === "http:" ? [oidc.allowInsecureRequests] : [],
    };
    discovered ??= oidc.discovery(issuer, definition.client_id, {}, authenticateWith(secret), options);
    return discovered.catch((error: unknown) => {
      discovered = undefined;
      const message = `The sign-in provider at ${issuer.host} did not describe itself (${describe(error)}); check sso.issuer, or try again.`;
      throw new HoldfastError("sign_in_failed", message, { cause: error });
    });
  }

  async function readClaims(config: oidc.Configuration, verifier: string, query: string): Promise<Claims> {
    const tokens = await oidc.authorizationCodeGrant(config, Object.assign(new URL(pageUrl), { search: query }), {
      pkceCodeVerifier: verifier,
      expectedState: derive("state", verifier),
      expectedNonce: derive("nonce", verifier),
    });
    // With a nonce to check, the library insists on an ID token.
    const claims = tokens.claims() as oidc.IDToken;
    // Many providers keep the ID token small, and give the rest only here.
    const hasMore = config.serverMetadata().userinfo_endpoint !== undefined;
    return { ...(hasMore && (await oidc.fetchUserInfo(config, tokens.access_token, claims.sub))), ...claims };
  }

  return {
    definition,
    redirectUri: pageUrl.href,

    /** Throws what would keep it from working. A provider checks the client before it turns down a made-up code. */
    async check(): Promise<void> {
      const made = { code: randomUUID(), code_verifier: oidc.randomPKCECodeVerifier(), redirect_uri: pageUrl.href };
      await oidc.genericGrantRequest(await discover(), "authorization_code", made).catch((error: unknown) => {
        if (error instanceof oidc.ResponseBodyError && error.error === "invalid_grant") return;
        const message = `${issuer.host} did not accept the client (${describe(error)}); check sso.client_id and its secret.`;
        throw new HoldfastError("sign_in_failed", message, { cause: error });
      });
    },

    async buildAddress(verifier: string): Promise<string> {
      const config = await discover();
      const offered = config.serverMetadata().scopes_supported?.filter((scope) => scope === "groups") ?? [];
      return oidc.buildAuthorizationUrl(config, {
        redirect_uri: pageUrl.href,
        scope: [...new Set(["openid", ...(definition.scopes ?? ["email", "profile", ...offered])])].join(" "),
        code_challenge: await oidc.calculatePKCECodeChallenge(verifier),
        code_challenge_method: "S256",
        state: derive("state", verifier),
        nonce: derive("nonce", verifier),
      }).href;
    },

    async verify(verifier: string, query: string): Promise<Claims> {
      return readClaims(await discover(), verifier, query).catch((error: unknown) => {
        const message = `${issuer.host} did not confirm the sign-in (${describe(error)}); try again.`;
        throw new HoldfastError("sign_in_failed", message, { cause: error });
      });
    },
  };
}

/** The form is preferred, since providers disagree on how the header escapes a secret. */
function authenticateWith(secret: string | undefined): oidc.ClientAuth {
  if (secret === undefined) return oidc.None();
  return (server, ...request) => {
    const takesForm = server.token_endpoint_auth_methods_supported?.includes("client_secret_post");
    return (takesForm ? oidc.ClientSecretPost : oidc.ClientSecretBasic)(secret)(server, ...request);
  };
}

function describe(error: unknown): string {
  if (error instanceof oidc.ResponseBodyError || error instanceof oidc.AuthorizationResponseError)
    return [error.error, error.error_description].filter(Boolean).join(": ");
  if (error instanceof oidc.WWWAuthenticateChallengeError) return error.cause[0]?.parameters.error ?? error.message;
  const cause = error instanceof Error && error.cause instanceof Error ? error.cause : error;
  return cause instanceof Error && "syscall" in cause ? `${systemErrorCode(cause)}` : errorMessage(cause);
}
