// What an address's `sslmode` means. pg reads most modes as `verify-full`; here they connect wherever libpq would.
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { ConnectionOptions } from "node:tls";
import type { PoolConfig } from "pg";
import type { Environment } from "../../domain/environment.js";
import { errorMessage, HoldfastError, systemErrorCode } from "../../domain/errors.js";

/** `authority`: the certificate's issuer is checked, but not its host name. `encrypted`: neither is. */
export type Protection = "verified" | "authority" | "encrypted" | "none";

export interface TlsPlan {
  /** For pg, without the parameters that would override `ssl`. */
  config: Pick<PoolConfig, "connectionString" | "sslnegotiation">;
  /** The host and port. */
  server: string;
  /** Strongest first. */
  attempts: { protection: Protection; ssl: ConnectionOptions | false }[];
  /** Whether the user may believe that the server is verified, whichever attempt connects. */
  expectsVerification: boolean;
}

const TLS_PARAMETER = /^(ssl\w*|uselibpqcompat)(=|$)/;
const MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full", "no-verify"];
/** pg's own `ssl` parameter. */
const MODE_BY_SSL: Record<string, string> = { 0: "disable", false: "disable", "no-verify": "no-verify" };

const invalid = (message: string) => new HoldfastError("invalid_config", message);

export function planTls(url: string, environment: Environment): TlsPlan {
  const [address = "", query = ""] = url.split(/\?(.*)/s);
  const parameters = new URLSearchParams(query);
  const setting = (name: string) =>
    parameters.getAll(name).at(-1) || environment[`PG${name.toUpperCase()}`] || undefined;
  const readFile = (name: string, path = setting(name)): Buffer | undefined => {
    try {
      return path === undefined ? undefined : readFileSync(path);
    } catch (error) {
      throw invalid(`The database's ${name} cannot be read (${errorMessage(error)}); give the file's full path.`);
    }
  };

  const root = setting("sslrootcert");
  const ssl = parameters.get("ssl");
  const impliesTls = ["sslrootcert", "sslcert", "sslkey"].some((name) => parameters.has(name));
  const implied = ssl ? (MODE_BY_SSL[ssl] ?? "verify-full") : undefined;
  const isDirect = setting("sslnegotiation") === "direct";
  const mode = parameters.get("sslmode") || implied || setting("sslmode") || (impliesTls || isDirect ? "require" : "");
  if (mode && !MODES.includes(mode))
    throw invalid(`The database's sslmode is "${mode}"; use one of ${MODES.join(", ")}.`);

  const server = parameters.get("host") ?? address.replace(/^\w+:\/\/(.*@)?/, "").replace(/\/.*/, "");
  const isSocket = /^(\/|%2f)/i.test(server || (environment.PGHOST ?? ""));
  const rest = query.split("&").filter((pair) => pair && !TLS_PARAMETER.test(pair));
  const connectionString = rest.length > 0 ? `${address}?${rest.join("&")}` : address;
  const none = { protection: "none", ssl: false } as const;
  if (mode === "disable" || isSocket) {
    return { config: { connectionString }, server, attempts: [none], expectsVerification: false };
  }

  const usualRoot = join(environment.HOME ?? homedir(), ".postgresql", "root.crt");
  const rootPath = root === "system" ? undefined : (root ?? (existsSync(usualRoot) ? usualRoot : undefined));
  const ca = rootPath === undefined ? undefined : readFile("sslrootcert", rootPath);
  const own = { cert: readFile("sslcert"), key: readFile("sslkey"), passphrase: setting("sslpassword") };
  const trusting = { ...own, ca, crl: readFile("sslcrl") };
  // A root file that merely lies in the usual place does not end the trust in public authorities.
  const verified = [...(ca && !root ? [own] : []), trusting].map((ssl) => ({ protection: "verified" as const, ssl }));
  const authority = { protection: "authority", ssl: { ...trusting, checkServerIdentity: () => undefined } } as const;
  const encrypted = { protection: "encrypted", ssl: { ...own, rejectUnauthorized: false } } as const;

  function listAttempts(): TlsPlan["attempts"] {
    // Anyone can have a public authority sign a certificate, so there the host name is always checked.
    if (mode === "verify-full" || root === "system") return verified;
    if (mode === "verify-ca") return ca ? [authority] : verified;
    if (mode === "no-verify") return [encrypted];
    if (mode === "") return [encrypted, none];
    return [...verified, ca ? authority : encrypted, ...(mode === "require" ? [] : [none])];
  }
  return {
    config: { connectionString, sslnegotiation: isDirect ? "direct" : undefined },
    server,
    attempts: listAttempts(),
    expectsVerification: ["allow", "prefer", "require"].includes(mode) && parameters.get("uselibpqcompat") !== "true",
  };
}

/** What to do about an error that came from TLS, or undefined for any other. */
export function adviseOnTlsFailure(error: unknown): string | undefined {
  const code = systemErrorCode(error) ?? "";
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID") {
    return "use a host name that its certificate has, or sslmode=verify-ca with sslrootcert";
  }
  if (/^ERR_O?SSL_/.test(code)) return "check sslcert, sslkey and sslrootcert in HOLDFAST_DATABASE_URL";
  if (/^CERT_(HAS_EXPIRED|NOT_YET_VALID)$/.test(code)) return "renew its certificate, or correct this machine's clock";
  if (/CERT|CRL|LEAF_SIGNATURE|^INVALID_(CA|PURPOSE)$/.test(code)) {
    return "set sslrootcert in HOLDFAST_DATABASE_URL to the file of its authority's certificate";
  }
  // pg gives this one no code.
  const hasNoTls = errorMessage(error) === "The server does not support SSL connections";
  return hasNoTls ? "turn TLS on there, or set sslmode=disable in HOLDFAST_DATABASE_URL" : undefined;
}
