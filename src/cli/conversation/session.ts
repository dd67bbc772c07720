import type { Client, Execution, ExecutionRequest, ExecutionSummary } from "../../client/index.js";
import { HoldfastError } from "../../domain/errors.js";
import { hasEnded } from "../../domain/execution.js";
import type { Preset } from "../../domain/presets.js";
import { listAll, openClient, retryWhileUnavailable } from "../control-plane.js";
import { checkModel, type prepareRequest, type TaskOptions } from "../execution-request.js";

type Prepared = Awaited<ReturnType<typeof prepareRequest>>;

/** What the person has chosen for the next execution. The session keeps it from then on. */
type Choices = Pick<ExecutionRequest, "model" | "mode" | "preset">;

/** A conversation's executions, and the way to add to them. The session itself begins with the first message. */
export class Session {
  readonly client: Client;
  choices: Choices;
  /** The choices that the person made here, which `/new` takes along. */
  readonly kept: Pick<TaskOptions, "model" | "preset"> = {};
  /** The execution that was read or started last. */
  current: Execution | undefined;
  /** Oldest first. */
  readonly #executions = new Map<string, ExecutionSummary>();
  #request: Omit<ExecutionRequest, "message">;

  constructor(
    private readonly prepared: Prepared,
    private readonly onProgress: (text: string) => void,
  ) {
    const { model, mode, preset, ...request } = prepared.request;
    this.client = prepared.client;
    this.choices = { model, mode, preset };
    this.#request = request;
  }

  get id(): string | undefined {
    return this.executions[0]?.session_id;
  }

  get executions(): ExecutionSummary[] {
    return [...this.#executions.values()];
  }

  get openExecution(): ExecutionSummary | undefined {
    return this.executions.find(({ phase }) => !hasEnded(phase));
  }

  get agent() {
    return typeof this.prepared.request.agent === "object" ? this.prepared.request.agent : undefined;
  }

  get model(): string {
    return this.choices.model ?? this.current?.model ?? this.context?.model ?? this.prepared.model ?? "default model";
  }

  get mode(): Execution["mode"] {
    return this.choices.mode ?? this.current?.mode ?? this.agent?.mode ?? "work";
  }

  /** Where the agent works, if that is known yet. */
  get directory(): string | undefined {
    const { workspace } = this.#request;
    return this.executions.at(-1)?.workspace.path ?? (workspace && "path" in workspace ? workspace.path : undefined);
  }

  get hasOpenPlan(): boolean {
    return this.current?.plan?.state === "open";
  }

  get context() {
    return this.executions.findLast(({ usage }) => usage.context)?.usage.context;
  }

  update(execution: Execution): void {
    this.current = execution;
    this.#executions.set(execution.id, execution);
  }

  /** Learns of executions that it has not seen, such as those started from the inbox. */
  async load(): Promise<void> {
    const { session_id } = this.#request;
    if (session_id === undefined) return;
    const { list } = this.client.executions;
    const { items } = await (this.#executions.size > 0
      ? list({ session_id })
      : listAll((page) => list({ ...page, session_id })));
    for (const item of items.reverse()) if (!this.#executions.has(item.id)) this.#executions.set(item.id, item);
  }

  /** Starts the local stack again, if it was stopped meanwhile. */
  async reconnect(): Promise<Client> {
    await openClient(this.onProgress);
    return this.client;
  }

  async chooseModel(name: string): Promise<void> {
    const agent = this.current ? { harness: this.current.harness } : this.agent;
    const checked = this.prepared.kind === "managed" ? await checkModel(agent, name) : undefined;
    this.choices.model = this.kept.model = checked ?? name;
  }

  choosePreset(preset: Preset): void {
    this.choices.preset = this.kept.preset = preset;
  }

  /** A plan's decision has started the next execution, and settled its mode. */
  continueFromPlan(next: Execution): void {
    this.choices.mode = undefined;
    this.update(next);
  }

  /** Steers the open execution, or else starts the next. */
  async send(message: string): Promise<void> {
    const { executions } = await this.reconnect();
    // Another terminal may have begun work since the last look.
    await retryWhileUnavailable(() => this.load());
    const open = this.openExecution;
    const idempotencyKey = crypto.randomUUID();
    try {
      if (open) return void (await retryWhileUnavailable(() => executions.steer(open.id, message, { idempotencyKey })));
    } catch (error) {
      if (!(error instanceof HoldfastError && error.code === "execution_ended")) throw error;
    }
    const request = { ...this.#request, ...this.choices, message };
    const execution = await retryWhileUnavailable(() => executions.create(request, { idempotencyKey }));
    this.#request = {
      session_id: execution.session_id,
      environment: request.environment,
      questions: request.questions,
    };
    this.choices = {};
    this.update(execution);
  }
}
