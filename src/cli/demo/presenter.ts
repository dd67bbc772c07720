// Shows the demo's executions as `holdfast run` would, with the demo's own remarks between their lines.
import { setTimeout as sleep } from "node:timers/promises";
import type { Approval, Client, Execution, ExecutionEvent } from "../../client/index.js";
import { HoldfastError } from "../../domain/errors.js";
import { startScriptedModel } from "../../testing/scripted-model/server.js";
import { formatCard } from "../approvals/card.js";
import { markedLines } from "../live/lines.js";
import { LiveView } from "../live/view.js";
import { Keyboard } from "../terminal/keyboard.js";
import { clip } from "../terminal/layout.js";
import { hasTerminal } from "../terminal/print.js";
import { type Choice, choose, dropTypedKeys } from "../terminal/prompts.js";
import { Screen } from "../terminal/screen.js";
import { style } from "../terminal/style.js";
import type { ScriptedTask } from "./script.js";

const MAX_COLUMNS = 80;
const WORD_PACE_MS = 30;
const READING_PAUSE_MS = 1500;
const CANCEL_TIMEOUT_MS = 15_000;

type Action = "approve" | "reject";

const CHOICES: Choice<Action>[] = [
  { key: "y", label: "approve", value: "approve" },
  { key: "r", label: "reject", value: "reject", also: ["n"] },
];

interface Hooks {
  /** Called once the event is on the screen. */
  onEvent?(event: ExecutionEvent): Promise<void>;
  /** Called once the card is on the screen. Returns the answer to give where there is no person to ask. */
  onApproval?(approval: Approval): Action;
}

interface PresenterOptions {
  client: Client;
  projectDir: string;
  /** The variables that each execution is started with. */
  environment: Record<string, string>;
  signal: AbortSignal;
}

export class Presenter {
  readonly #screen = new Screen();
  readonly #keyboard: Keyboard | undefined;
  #view: LiveView | undefined;

  constructor(private readonly options: PresenterOptions) {
    if (!hasTerminal()) return;
    // In raw mode the terminal sends Ctrl-C as a key.
    this.#keyboard = new Keyboard(this.#screen).on("interrupt", () => process.kill(process.pid, "SIGINT"));
  }

  close(): void {
    this.#keyboard?.close();
  }

  heading(text: string): void {
    const title = clip(`━━ ${text} `, this.#columns);
    this.#write(["", "", style.bold(title.padEnd(this.#columns, "━"))]);
  }

  /** What the demo itself does or sees, as against the agent. */
  remark(text: string): void {
    this.#write(["", ...markedLines(style.cyan("◆"), text, this.#columns, style.cyan)]);
  }

  /** Reports a fact that the scene has checked, and ends the demo if it does not hold. */
  confirm(holds: boolean, text: string): void {
    if (!holds) throw new HoldfastError("internal", `The demo could not confirm this: ${text}`);
    this.#write(["", ...markedLines(style.green("✓"), text, this.#columns, (row) => style.bold(style.green(row)))]);
  }

  /** Gives a person time to read. */
  async pause(): Promise<void> {
    if (this.#keyboard) await sleep(READING_PAUSE_MS, undefined, { signal: this.options.signal });
  }

  /** Has the agent work on a task, and resolves to the completed execution. */
  async run({ message, reply }: ScriptedTask, hooks: Hooks = {}): Promise<Execution> {
    const { client, projectDir, environment, signal } = this.options;
    signal.throwIfAborted();
    const manner = { usage: { inputTokens: 0, outputTokens: 0 }, paceMs: this.#keyboard ? WORD_PACE_MS : 0 };
    const model = await startScriptedModel((request) => ({ ...reply(request), ...manner }));
    try {
      const started = await client.executions.create({
        message,
        workspace: { path: projectDir },
        environment: { ...environment, ...model.environment() },
      });
      await this.#follow(started, hooks).catch(async (error: unknown) => {
        await this.#cancel(started.id);
        throw error;
      });
      const ended = await client.executions.get(started.id);
      if (ended.phase === "COMPLETED") return ended;
      throw new HoldfastError("internal", `The demo's agent did not finish: ${ended.error?.message ?? ended.phase}`);
    } finally {
      await model.close();
    }
  }

  async #follow(execution: Execution, hooks: Hooks): Promise<void> {
    const { client, signal } = this.options;
    this.#write([""]);
    this.#view = new LiveView(this.#screen, execution);
    try {
      for await (const event of client.executions.events(execution.id, { signal })) {
        this.#view.show(event);
        await hooks.onEvent?.(event);
        if (event.type === "approval.offered") await this.#decide(event.approval, hooks);
      }
      signal.throwIfAborted();
    } finally {
      this.#view.close();
      this.#view = undefined;
    }
  }

  async #decide(approval: Approval, hooks: Hooks): Promise<void> {
    const { client, projectDir, signal } = this.options;
    const prompt = this.#keyboard && { screen: this.#screen, keyboard: this.#keyboard, signal };
    if (prompt) await dropTypedKeys(prompt);
    // The demo offers no key for "always allow".
    const shown = { ...approval, cwd: projectDir, suggested_rule: undefined };
    this.#write(["", ...formatCard(shown, { columns: this.#screen.columns })]);
    const unattended = hooks.onApproval?.(approval) ?? "approve";
    this.#write([""]);
    const action = prompt ? await choose(prompt, "", CHOICES) : unattended;
    await client.approvals.decide(approval.id, { action, binding: approval.binding });
  }

  /** Commands outlive a stack, so one that is running has to be cancelled first. */
  async #cancel(id: string): Promise<void> {
    const { executions } = this.options.client;
    this.#write(["", style.dim("Stopping the demo…")]);
    await executions.cancel(id);
    for await (const { type } of executions.events(id, { signal: AbortSignal.timeout(CANCEL_TIMEOUT_MS) })) {
      if (type === "execution.ended") break;
    }
  }

  #write(lines: string[]): void {
    this.#view?.flush();
    this.#screen.write(lines);
  }

  get #columns(): number {
    return Math.min(MAX_COLUMNS, this.#screen.columns);
  }
}
