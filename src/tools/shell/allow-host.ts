import { z } from "zod";
import { formatHostPattern, parseHostPattern } from "../../domain/hosts.js";
import { type BuiltInTool, defineArguments, type ToolBehavior } from "../tool.js";

export const ALLOW_HOST = "allow_host";

const host = z
  .string()
  .transform((text, context) => {
    const pattern = parseHostPattern(text);
    if (pattern && !pattern.isWildcard) return formatHostPattern(pattern);
    context.addIssue("Give one host, such as example.com or 127.0.0.1:5432, without a scheme, path or wildcard");
    return z.NEVER;
  })
  .describe("A name or an address. Add `:port` unless it is 80 or 443.");

export const allowHostArguments = z.strictObject({ host });

/** The grant is the completed call in the journal, so it is as durable as the approval and no command can forge it. */
export const allowHostTool: BuiltInTool = {
  name: ALLOW_HOST,
  traits: { readOnly: false, changesFiles: "never" },
  create({ agent: { sandbox }, grantedHosts }): ToolBehavior<{ host: string }> | undefined {
    if (!grantedHosts || !sandbox || (sandbox !== true && sandbox.network)) return undefined;
    return {
      description:
        "Asks a person to let sandboxed commands connect to one more host for the rest of the session. " +
        "Use it when the sandbox has refused a host that the task needs, then run the command again.",
      ...defineArguments(allowHostArguments),
      describe: ({ host }) => `Let sandboxed commands connect to ${host} for this session`,
      effect: ({ host }) => ({ kind: "host", host }),
      async run({ args: { host } }) {
        grantedHosts.add(host);
        return { kind: "finished", text: `Commands may now connect to ${host}.` };
      },
      // Not `runAgain`, which says that later calls do not depend on this one.
      recover: async () => ({ kind: "not_started" }),
    };
  },
};
