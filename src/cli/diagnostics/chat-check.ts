import { loadOperatorFile } from "../../config/operator-file.js";
import type { Environment } from "../../domain/environment.js";
import { errorMessage } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { type Finding, fail, ok, warn } from "./checks.js";

/** Asks each topic's server and each channel's Slack whether the settings would work. Posts nothing. */
export async function checkChat(home: string, environment: Environment): Promise<Finding[]> {
  // The check of the settings reports a file that does not load.
  const operator = await loadOperatorFile(home).catch(() => undefined);
  if (!operator?.ntfy?.length && !operator?.slack?.length) return [];
  const { createChatServices } = await import("../../server/chat/index.js");
  const { topics, channels } = createChatServices(operator, environment);
  const findings = await Promise.all(
    [...topics, ...channels].map(({ name, check }) =>
      check(AbortSignal.timeout(LIMITS.webhooks.attemptMs)).then(
        () => ok(name),
        (error: unknown) => fail(`${name} does not work: ${errorMessage(error)}.`),
      ),
    ),
  );
  const needsAddress = topics.length > 0 || channels.some(({ signingSecret }) => signingSecret);
  if (needsAddress && !operator.public_url)
    findings.push(warn("Without public_url in config.yaml, a press arrives only from this machine."));
  return findings;
}
