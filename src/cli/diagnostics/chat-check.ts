import type { OperatorFile } from "../../config/operator-file.js";
import { configFromEnvironment, resolveConfig } from "../../config/runner-config.js";
import { toPerson } from "../../control/access.js";
import { findCurrentCaller, OWNER_NAME } from "../../control/tokens.js";
import type { Environment } from "../../domain/environment.js";
import { errorMessage } from "../../domain/errors.js";
import { LOCAL_ORG_ID } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { readDatabase } from "../../store/open.js";
import type { Reader } from "../../store/store.js";
import { type Finding, fail, ok, warn } from "./checks.js";

/** Asks each topic's server and each channel's Slack whether the settings would work. Posts nothing. */
export async function checkChat(operator: OperatorFile, environment: Environment): Promise<Finding[]> {
  if (!operator.ntfy?.length && !operator.slack?.length) return [];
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
  return [...findings, ...(await checkPeople(operator, environment))];
}

/** Only a warning, since a person may be named here before they first sign in. */
async function checkPeople({ ntfy = [], slack = [] }: OperatorFile, environment: Environment): Promise<Finding[]> {
  const named = [
    ...ntfy.map(({ org_id, person }) => ({ org_id, name: person })),
    ...slack.flatMap(({ org_id, people }) => Object.values(people).map((name) => ({ org_id, name }))),
  ];
  const now = new Date().toISOString();
  const findAll = (reader: Reader) =>
    Promise.all(
      named.map(({ org_id = LOCAL_ORG_ID, name }) => findCurrentCaller(reader, org_id, toPerson(org_id, name), now)),
    );
  try {
    const callers = await readDatabase({ ...resolveConfig(configFromEnvironment(environment)), environment }, findAll);
    const unknown = named.filter(({ name }, index) => (callers ? !callers[index] : name.toLowerCase() !== OWNER_NAME));
    return [...new Set(unknown.map(({ name }) => name))].map((name) =>
      warn(
        `${name} has no token or recent sign-in, and so cannot decide from chat; check the name, or give them access.`,
      ),
    );
  } catch (error) {
    return [warn(`The people were not checked (${errorMessage(error)}); run \`holdfast up\`, and look again.`)];
  }
}
