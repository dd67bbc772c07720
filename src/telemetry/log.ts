import { destination, pino } from "pino";
import type { Environment } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import type { Logger } from "../domain/logger.js";

const SECRET_NAME = /KEY|TOKEN|SECRET|PASSWORD/i;
const SECRET_FIELDS = ["authorization", "token", "apiKey", "environment", "secrets"];
const URL_PASSWORD = /(:\/\/[^\s:/@"]*:)[^\s/@"]+@/g;
const MIN_SECRET_CHARS = 8;
const LEVELS = ["trace", "debug", "info", "warn", "error", "fatal", "silent"];

/** JSON lines on stdout. The values of the process's secret variables are blanked wherever they turn up. */
export function createLogger(name: string, environment: Environment, output?: { write(line: string): void }): Logger {
  const level = environment.HOLDFAST_LOG_LEVEL?.toLowerCase() || "info";
  if (!LEVELS.includes(level)) {
    throw new HoldfastError("invalid_config", `HOLDFAST_LOG_LEVEL is "${level}"; use one of ${LEVELS.join(", ")}.`);
  }
  const secrets = Object.entries(environment).flatMap(([variable, value = ""]) =>
    SECRET_NAME.test(variable) && value.length >= MIN_SECRET_CHARS ? [JSON.stringify(value).slice(1, -1)] : [],
  );
  const streamWrite = (line: string): string =>
    secrets
      .reduce((text, secret) => text.replaceAll(secret, "[redacted]"), line)
      .replace(URL_PASSWORD, "$1[redacted]@");
  const redact = { paths: SECRET_FIELDS.flatMap((field) => [field, `*.${field}`]), censor: "[redacted]" };
  return pino({ name, level, redact, hooks: { streamWrite } }, output ?? openStandardOutput());
}

/** A log on a full disk must not end the process. Lines wait, up to a bound, and are written when there is room. */
function openStandardOutput() {
  const output = destination({ dest: 1, sync: true, maxLength: LIMITS.operations.unwrittenLogBytes });
  // A dropped line starts no write, so without this one the log would stay full for good.
  return output.on("error", () => {}).on("drop", () => output.write(""));
}
