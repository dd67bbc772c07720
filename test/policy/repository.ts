import { execFileSync } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";

export const PRIVATE_KEY = generateKeyPairSync("ed25519")
  .privateKey.export({ type: "pkcs8", format: "pem" })
  .toString();

export const INIT = "git init -qb main; git config user.name Test; git config user.email test@example.com";

export const bash = (cwd: string, script: string): string =>
  execFileSync("bash", ["-ec", script], { cwd, encoding: "utf8", stdio: ["ignore", "pipe", "pipe"] }).trim();
