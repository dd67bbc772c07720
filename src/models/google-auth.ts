// Signs in to Google Cloud from a credentials file. The library's own search is not used: it ends at a metadata server.
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { GoogleAuth } from "google-auth-library";
import { HoldfastError, messageOf, systemCodeOf } from "../domain/errors.js";
import { isJsonObject } from "../domain/json.js";
import type { Endpoint } from "./endpoint.js";
import { jsonIn } from "./fault.js";

const SCOPE = "https://www.googleapis.com/auth/cloud-platform";
const ADVICE =
  "set GOOGLE_APPLICATION_CREDENTIALS to a key file's full path, or run `gcloud auth application-default login`";

/** Each keeps its token until that expires. */
const logins = new WeakMap<object, GoogleAuth>();

export async function googleHeaders(
  { google = { credentialsFile: undefined }, tunnel }: Endpoint,
  signal: AbortSignal,
) {
  let login = logins.get(google);
  if (!login) {
    const path = google.credentialsFile ?? join(homedir(), ".config/gcloud/application_default_credentials.json");
    const credentials = jsonIn(new TextDecoder().decode(await readFile(path).catch(() => undefined)));
    if (!isJsonObject(credentials)) throw new HoldfastError("missing_key", `${path} holds no credentials; ${ADVICE}.`);
    const clientOptions = { transporterOptions: { proxy: tunnel?.url } };
    login = new GoogleAuth({ credentials, scopes: SCOPE, clientOptions });
    // A service account then signs its own token, and calls no other host.
    login.useJWTAccessWithScope = true;
    logins.set(google, login);
  }
  const headers = await Promise.race([login.getRequestHeaders(), once(signal, "abort")]).catch((error: unknown) => {
    if (/^E[A-Z_]+$/.test(systemCodeOf(error) ?? "")) throw error;
    throw new HoldfastError("model_auth", `Google's credentials were refused (${messageOf(error)}); ${ADVICE}.`);
  });
  signal.throwIfAborted();
  return Object.fromEntries(headers);
}
