import { PROXY_VARIABLES } from "../../domain/environment.js";
import { PROXY_PORT_VARIABLE } from "./servers.js";

const HOST = "127.0.0.1";

/** Without this, npm tries for over a minute where a registry cannot be reached. */
const QUICK_RETRIES = { npm_config_fetch_retry_mintimeout: "500", npm_config_fetch_retry_maxtimeout: "2000" };

/**
 * Replaces the user's proxy, whose password a sandboxed command has no use for, with the sandbox's own if it has one.
 * With `ownLoopback`, `localhost` is the sandbox's, and is reached directly.
 */
export function withSandboxProxy(
  environment: Record<string, string>,
  port: number | undefined,
  ownLoopback: boolean,
): Record<string, string> {
  const kept = Object.entries(environment).filter(([name]) => !PROXY_VARIABLES.includes(name));
  const rest = { ...QUICK_RETRIES, ...Object.fromEntries(kept) };
  if (port === undefined) return rest;

  const url = `http://${HOST}:${port}`;
  const direct = ownLoopback ? ["localhost", HOST, "::1", "0.0.0.0"] : [];
  const forJava = [
    ...["http", "https"].map((scheme) => `-D${scheme}.proxyHost=${HOST} -D${scheme}.proxyPort=${port}`),
    "-Daether.connector.http.useSystemProperties=true",
  ].join(" ");
  const addJavaOptions = (name: string) => [name, `${environment[name] ?? ""} ${forJava}`.trim()];
  return {
    ...rest,
    ...Object.fromEntries(PROXY_VARIABLES.map((name) => [name, /^no_/i.test(name) ? direct.join(",") : url])),
    ...Object.fromEntries(["MAVEN_OPTS", "GRADLE_OPTS"].map(addJavaOptions)),
    // These outrank a proxy in the tool's own configuration, or are all that it reads.
    npm_config_proxy: url,
    npm_config_https_proxy: url,
    YARN_HTTP_PROXY: url,
    YARN_HTTPS_PROXY: url,
    CARGO_HTTP_PROXY: url,
    PIP_PROXY: url,
    NODE_USE_ENV_PROXY: "1",
    [PROXY_PORT_VARIABLE]: String(port),
  };
}
