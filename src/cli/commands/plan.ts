import { type Command, Option } from "commander";
import { formatWorkspace } from "../../client/format.js";
import type { Client, Execution } from "../../client/index.js";
import { describePlan } from "../../client/narration.js";
import { HoldfastError, invalidRequest } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { shellQuote, shortId } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { openClient } from "../control-plane.js";
import { EXIT } from "../exit.js";
import { decodeIfText, readFileBytes } from "../input.js";
import type { PlanChoice } from "../live/plan-review.js";
import { addCommand, type JsonOptions, jsonOption } from "../options.js";
import { resolveExecutionId } from "../resolve-id.js";
import { formatHint, hasTerminal, note, outputColumns, print, printJson, printReply } from "../terminal/print.js";

/** How many of the latest completed executions are looked at when none is named. */
const RECENT_EXECUTIONS = 20;

interface PlanOptions extends JsonOptions {
  approve?: boolean;
  sendBack?: string;
  edited?: string;
  comment?: string;
  model?: string;
  binding?: string;
}

export function addPlanCommand(program: Command): void {
  addCommand(program.commandsGroup("Decide:"), "plan", "show a plan, and approve, edit or send it back")
    .argument("[execution]", "default: the latest with a plan that is not decided")
    .option("--approve", "start the work")
    .option("--edited <file>", "with --approve: carry out the plan in this file instead")
    .option("-c, --comment <text>", "with --approve: words for the agent")
    .addOption(new Option("--send-back <text>", "ask for another plan").conflicts(["approve", "edited", "comment"]))
    .option("-m, --model <model>", "the model that goes on")
    .option("--binding <binding>", "for scripts: the plan's binding, in place of being asked")
    .addOption(jsonOption("the execution, or the one that a decision starts,"))
    .action(plan);
}

async function plan(id: string | undefined, options: PlanOptions): Promise<void> {
  const choice = await readChoice(options);
  const client = await openClient();
  const execution = id === undefined ? await findOpenPlan(client) : await findNamed(client, id);
  const { plan, result } = execution;
  if (!plan) {
    throw new HoldfastError("not_found", `${shortId(execution.id)} has no plan; get one with holdfast run --plan "…".`);
  }
  const { planLines, sendPlanDecision } = await import("../live/plan-review.js");
  if (choice && (options.binding !== undefined || plan.state !== "open")) {
    // A plan that is closed gets the control plane's own refusal, or the execution that this decision began.
    const next = await sendPlanDecision(client, execution, { ...choice, binding: options.binding ?? plan.binding });
    const fate = choice.action === "approve" ? "approved" : "sent back";
    return printReply(options, next, `The plan is ${fate}. Follow the agent: holdfast watch ${shortId(next.id)}`);
  }

  if (!options.json) print(planLines(choice?.text ?? result ?? "", outputColumns()).join("\n"));
  if (plan.state === "open" && hasTerminal() && !options.json)
    return decideAndFollow(client, execution, choice, options);
  const binding = `--binding ${shellQuote(plan.binding)}`;
  if (choice)
    throw invalidRequest(`Nobody can be asked here, so nothing was decided; read the plan, then add ${binding}.`);
  if (options.json) return printJson(execution);
  if (plan.state !== "open")
    return note(`\n${describePlan(plan)}; the session went on with ${plan.next_execution_id}.`);
  note(`\n${formatHint("Carry it out", `holdfast plan ${execution.id} --approve ${binding}`)}`);
  note(formatHint("Send it back", `holdfast plan ${execution.id} --send-back "…" ${binding}`));
}

async function readChoice(options: PlanOptions): Promise<PlanChoice | undefined> {
  const { approve, sendBack, edited, comment, model, binding } = options;
  if (sendBack !== undefined) return { action: "send_back", comment: sendBack, model };
  if (!approve) {
    if ((edited ?? comment ?? binding) === undefined) return undefined;
    throw invalidRequest("Say what to do with the plan: add --approve, or --send-back with what should change.");
  }
  if (edited === undefined) return { action: "approve", comment, model };
  const text = await decodeIfText(await readFileBytes(edited, LIMITS.cli.standardInputBytes));
  if (text === undefined) throw invalidRequest(`${edited} is not text; save it as UTF-8.`);
  return { action: "approve", text: text.replaceAll("\r\n", "\n"), comment, model };
}

async function findNamed(client: Client, id: string): Promise<Execution> {
  if (/\s/.test(id)) throw invalidRequest('This command decides a plan. To get one, use holdfast run --plan "…".');
  return client.executions.get(await resolveExecutionId(client, id));
}

async function findOpenPlan(client: Client): Promise<Execution> {
  for (const { id } of (await client.executions.list({ phase: "COMPLETED", limit: RECENT_EXECUTIONS })).items) {
    const execution = await client.executions.get(id);
    if (execution.plan?.state === "open") return execution;
  }
  throw new HoldfastError("not_found", 'No recent plan waits; name its execution, or use holdfast run --plan "…".');
}

async function decideAndFollow(
  client: Client,
  execution: Execution,
  choice: PlanChoice | undefined,
  { model }: PlanOptions,
) {
  const { askAboutPlan, confirmPlanChoice, reviewPlan } = await import("../live/plan-review.js");
  const { withDialog } = await import("../terminal/dialog.js");
  note(`\nThe plan for “${visibleLine(execution.title)}”, in ${formatWorkspace(execution)}`);
  const next = await withDialog((outer) =>
    reviewPlan(outer, client, execution, async (context, text) => {
      const picked = await (choice ? confirmPlanChoice(context, choice) : askAboutPlan(context, text));
      return picked && { ...picked, model };
    }),
  );
  if (next) return (await import("../live/follow.js")).followAndExit(client, next.id, {});
  note("Nothing was decided.");
  if (choice) process.exitCode = EXIT.failed;
}
