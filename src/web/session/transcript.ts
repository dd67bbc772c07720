// Turns the events of a session's executions into entries. Each event costs the same however long the session is.
import type { ExecutionEvent, ToolCall } from "../../client/index.js";
import {
  type DecisionSummary,
  describeDecision,
  describeEvent,
  isHiddenCall,
  type Todo,
  type TypedEvent,
} from "../../client/narration.js";
import type { Usage } from "../../domain/schemas.js";

interface EntryBase {
  /** Rises whenever the entry, or one inside it, changes. */
  revision: number;
  parent?: CallEntry;
}

export interface CallEntry extends EntryBase {
  kind: "call";
  executionId: string;
  call: ToolCall;
  /** What the command has printed in its latest run. */
  output: string;
  decisions: DecisionSummary[];
  /** What a sub-agent did for this call. */
  entries: Entry[];
  todos: Todo[];
}

type TextEntry = EntryBase & { kind: "text"; text: string };

export type Entry =
  | CallEntry
  | TextEntry
  | (EntryBase & { kind: "user"; text: string; by: string; at: string })
  | (EntryBase & { kind: "notice"; text: string })
  | (EntryBase & { kind: "ending"; executionId: string; ending: TypedEvent<"execution.ended"> });

export class Transcript {
  readonly entries: Entry[] = [];
  /** The latest usage of each execution. */
  readonly usage = new Map<string, Usage>();
  readonly #todos = new Map<string, Todo[]>();
  readonly #lastIds = new Map<string, number>();
  /** Where each execution's entries begin and end. Executions are read one after the other. */
  readonly #ranges = new Map<string, [start: number, end: number]>();
  readonly #calls = new Map<string, CallEntry>();
  readonly #texts = new Map<string, TextEntry>();
  #lastReply: TextEntry | undefined;

  lastEventId(executionId: string): number {
    return this.#lastIds.get(executionId) ?? 0;
  }

  listEntries(executions: readonly { id: string }[]): Entry[] {
    return executions.flatMap(({ id }) => this.entries.slice(...(this.#ranges.get(id) ?? [0, 0])));
  }

  /** The last list that these executions wrote. */
  listTodos(executions: readonly { id: string }[]): Todo[] {
    return executions.map(({ id }) => this.#todos.get(id)).findLast(Boolean) ?? [];
  }

  apply(event: ExecutionEvent): void {
    if (event.id <= this.lastEventId(event.execution_id)) return;
    this.#lastIds.set(event.execution_id, event.id);
    const [start] = this.#ranges.get(event.execution_id) ?? [this.entries.length];
    this.#read(event);
    this.#ranges.set(event.execution_id, [start, this.entries.length]);
  }

  #read(event: ExecutionEvent): void {
    const notice = describeEvent(event);
    if (notice !== undefined) this.#add({ kind: "notice", text: notice, revision: 0 });
    else if (event.type === "user.message") this.#add({ ...event, kind: "user", revision: 0 });
    else if (event.type === "text.delta") this.#appendText(event);
    else if (event.type === "call.updated") this.#update(event);
    else if (event.type === "call.output")
      this.#change(event.call_id, (entry) => ({ output: entry.output + event.text }));
    else if (event.type === "approval.decided")
      this.#change(event.call_id, (entry) => ({
        decisions: [...entry.decisions, describeDecision(event, event.edited_args !== undefined)],
      }));
    else if (event.type === "todos.updated") {
      if (event.parent_call_id) this.#change(event.parent_call_id, () => ({ todos: event.todos }));
      else this.#todos.set(event.execution_id, event.todos);
    } else if (event.type === "usage.updated") this.usage.set(event.execution_id, event.usage);
    else if (event.type === "execution.ended") this.#end(event);
  }

  #add(entry: Entry, parentCallId?: string): void {
    entry.parent = this.#calls.get(parentCallId ?? "");
    (entry.parent ?? this).entries.push(entry);
    touch(entry);
  }

  #change(callId: string, getChanges: (entry: CallEntry) => Partial<CallEntry>): void {
    const entry = this.#calls.get(callId);
    if (entry) touch(Object.assign(entry, getChanges(entry)));
  }

  #appendText({ execution_id, message_id, parent_call_id, text }: TypedEvent<"text.delta">): void {
    const key = `${execution_id} ${message_id}`;
    const entry = this.#texts.get(key) ?? { kind: "text", text: "", revision: 0 };
    if (!this.#texts.has(key)) this.#add(entry, parent_call_id);
    this.#texts.set(key, entry);
    entry.text += text;
    if (!parent_call_id) this.#lastReply = entry;
    touch(entry);
  }

  #update({ call, execution_id: executionId }: TypedEvent<"call.updated">): void {
    if (!this.#calls.has(call.id)) {
      if (isHiddenCall(call)) return;
      const entry: CallEntry = {
        kind: "call",
        executionId,
        call,
        output: "",
        decisions: [],
        entries: [],
        todos: [],
        revision: 0,
      };
      this.#add(entry, call.parent_call_id);
      this.#calls.set(call.id, entry);
    }
    const startsAgain = (entry: CallEntry): boolean => call.status === "RUNNING" && entry.call.status !== "RUNNING";
    this.#change(call.id, (entry) => ({ call, output: startsAgain(entry) ? "" : entry.output }));
  }

  #end(ending: TypedEvent<"execution.ended">): void {
    const { execution_id: executionId, result, usage } = ending;
    this.usage.set(executionId, usage);
    // A reply that was not streamed, or was cut off by a crash, is only whole here.
    if (result?.trim() && result.trim() !== this.#lastReply?.text.trim())
      this.#add({ kind: "text", text: result, revision: 0 });
    this.#lastReply = undefined;
    this.#add({ kind: "ending", executionId, ending, revision: 0 });
  }
}

function touch(entry: EntryBase): void {
  for (let node: EntryBase | undefined = entry; node; node = node.parent) node.revision++;
}
