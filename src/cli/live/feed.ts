import type { Client, Execution, ExecutionEvent } from "../../client/index.js";
import type { View } from "./view.js";

/** Events that cannot open or close an offer, or end the execution. */
const STREAMED = new Set<ExecutionEvent["type"]>(["text.delta", "call.output", "usage.updated", "todos.updated"]);

/** Shows an execution's events, and says when its record is worth reading again. */
export class Feed {
  /** The id of the last event shown. */
  lastId = 0;
  /** The main agent's latest message, as it was shown. */
  lastMessage = { id: "", text: "" };
  #awaitedId = 0;
  #hasOffers = false;

  constructor(
    private readonly view: View,
    private readonly wake: () => void,
  ) {}

  /** Whether all that led to this record has been shown. If not, `wake` is called once it has. */
  hasShown(execution: Execution): boolean {
    this.#awaitedId = execution.last_event_id;
    this.#hasOffers = execution.pending_approvals.length > 0;
    return this.lastId >= this.#awaitedId;
  }

  async run(client: Client, executionId: string, signal: AbortSignal): Promise<void> {
    const onConnection = ({ state }: { state: string }): void => this.view.setConnected(state === "open");
    for await (const event of client.executions.events(executionId, { signal, onConnection })) {
      this.view.show(event);
      this.lastId = event.id;
      if (event.type === "text.delta" && !event.parent_call_id) {
        const before = this.lastMessage.id === event.message_id ? this.lastMessage.text : "";
        this.lastMessage = { id: event.message_id, text: before + event.text };
      }
      if (event.type === "approval.offered") this.#hasOffers = true;
      const matters = event.type === "call.updated" ? this.#hasOffers : !STREAMED.has(event.type);
      if (event.id === this.#awaitedId || (event.id > this.#awaitedId && matters)) this.wake();
    }
    // Nothing more can come, even where old events are no longer kept.
    this.lastId = Number.POSITIVE_INFINITY;
    this.wake();
  }
}
