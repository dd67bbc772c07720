import type { Command } from "commander";
import type { Client } from "../../client/index.js";
import { invalidRequest } from "../../domain/errors.js";
import { shortId } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { openClient, retryWhileUnavailable } from "../control-plane.js";
import { EXIT } from "../exit.js";
import { readMessage } from "../input.js";
import { addCommand, type JsonOptions, jsonOption } from "../options.js";
import { findApprovalToDecide } from "../resolve-id.js";
import { note, printReply } from "../terminal/print.js";

export function addAnswerCommand(program: Command): void {
  addCommand(program.commandsGroup("Decide:"), "answer", "show the agent's question, and answer it")
    .usage("[options] [question] [answer...]")
    .argument(
      "[words...]",
      "the question's id (default: the only one), then the answer, an option's number or letter, or -",
    )
    .option("--binding <binding>", "for scripts: the question's binding, in place of being asked")
    .addOption(jsonOption("the question"))
    .action(answer);
}

async function answer(words: string[], options: JsonOptions & { binding?: string }): Promise<void> {
  const client = await openClient();
  const id = await findId(client, words[0]);
  const rest = words.slice(id ? 1 : 0);
  const typed = rest.length > 0 ? await readMessage(rest, "The answer") : undefined;
  const question = await findApprovalToDecide(client, id, "question");
  const { askForAnswer, resolveAnswer } = await import("../approvals/question.js");
  // A question never changes, so whoever names it and gives the answer needs no second look.
  const binding = options.binding ?? (id?.startsWith("apr_") && typed !== undefined ? question.binding : undefined);

  async function getReply() {
    if (binding === undefined) {
      const { askWhilePending } = await import("../approvals/confirm.js");
      return askWhilePending(client, question, options, async (context, shown) => {
        await (await import("../approvals/prompt.js")).showCard(context, shown, { withRationale: true });
        return askForAnswer(context, shown, typed);
      });
    }
    if (typed === undefined)
      throw invalidRequest("Give the answer after the question's id, or - to read it from a pipe.");
    return { action: "answer", comment: resolveAnswer(question, typed) } as const;
  }

  const reply = await getReply();
  if (!reply) {
    note("Nothing was answered.");
    process.exitCode = EXIT.failed;
    return;
  }
  const decision = { ...reply, binding: binding ?? question.binding };
  const decided = await retryWhileUnavailable(() => client.approvals.decide(question.id, decision));
  const said = reply.action === "answer" ? `: ${visibleLine(reply.comment)}` : ".";
  const follow = `Follow the agent: holdfast watch ${shortId(decided.execution_id)}`;
  printReply(options, decided, `${shortId(decided.id)} is ${decided.state}${said}\n${follow}`);
}

/** Digits without `apr_` may also begin an answer, such as a commit's hash. They are an id if a waiting one has them. */
async function findId(client: Client, word = ""): Promise<string | undefined> {
  const id = word.toLowerCase();
  if (/^(apr|aex)_\w*$/.test(id)) return id;
  if (!/^[0-9a-f]{4,}$/.test(id)) return undefined;
  return (await client.approvals.list()).items.find((approval) => approval.id.startsWith(`apr_${id}`))?.id;
}
