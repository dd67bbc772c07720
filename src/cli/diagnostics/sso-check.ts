import type { OperatorFile } from "../../config/operator-file.js";
import type { Environment } from "../../domain/environment.js";
import { type Finding, ok } from "./checks.js";

/** Asks the provider whether it knows the client. It cannot be asked whether it knows the redirect address. */
export async function checkSso({ sso, public_url }: OperatorFile, environment: Environment): Promise<Finding[]> {
  if (!sso) return [];
  const { createIdentityProvider } = await import("../../server/identity-provider.js");
  const provider = createIdentityProvider(sso, public_url, environment);
  await provider.check();
  return [ok(`${sso.issuer} knows ${sso.client_id}, whose redirect address there must be ${provider.redirectUri}`)];
}
