/** The three ways to talk to a model over HTTP. */
export type Protocol = "anthropic" | "openai-chat" | "openai-responses";

export interface ScriptedCall {
  name: string;
  args?: Record<string, unknown>;
  /** Sent in place of `args`, character for character: for arguments that are cut off or are not JSON. */
  rawArgs?: string;
  /** Default: `call_<step>_<position>`. */
  id?: string;
}

/** `inputTokens` includes the cached ones. */
export interface ScriptedUsage {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
}

export interface ScriptedError {
  status: number;
  message?: string;
  /** The `code` of an OpenAI error, such as `context_length_exceeded`. */
  code?: string;
  headers?: Record<string, string>;
}

export interface ScriptedReply {
  text?: string;
  calls?: readonly ScriptedCall[];
  /** Why the model stopped. Default `end`, which a reply with calls reports as tool use. */
  stop?: "end" | "max_tokens" | "refusal";
  /** Default: 100 tokens in, 20 out, none cached. */
  usage?: Partial<ScriptedUsage>;
  /** Answers with this HTTP error and nothing else. */
  error?: ScriptedError;
  /**
   * What happens after the text and calls, in place of the stop reason: the connection is cut (`break`), the response
   * ends as if it were whole (`truncate`), nothing more comes (`hang`), or an overload is reported (`error`).
   */
  fault?: "break" | "truncate" | "hang" | "error";
  /** Streams the text word by word, with this pause before each event. */
  paceMs?: number;
}

export interface SeenCall {
  id: string;
  name: string;
  args: Record<string, unknown>;
}

export interface SeenResult {
  callId: string;
  /** The tool and arguments of the call that this answers. */
  name: string;
  args: Record<string, unknown>;
  text: string;
  /** Only Anthropic's protocol can say so. */
  isError: boolean;
}

/** `media` lists the media type of each image or file. */
export type SeenMessage =
  | { role: "user"; text: string; media: string[] }
  | { role: "assistant"; text: string; calls: SeenCall[] }
  | { role: "tool"; callId: string; text: string; isError: boolean; media: string[] };

/** A request, in the same shape whichever protocol carried it. */
export interface ModelRequest {
  protocol: Protocol;
  model: string;
  system: string;
  messages: SeenMessage[];
  /** The names of the tools that the model is given. */
  tools: string[];
  /** How many replies of the model the conversation already holds. */
  step: number;
  /** How many times this very request came before: 0 at first, 1 on the first retry. */
  attempt: number;
  /** The text of the first user message: the task, or what a sub-agent was asked. */
  task: string;
  /** The results of the calls in the model's latest reply. */
  results: SeenResult[];
  stream: boolean;
  headers: Record<string, string>;
  /** The body as it was sent. */
  body: Record<string, unknown>;
}

/** A string is a reply with only that text. */
export type Responder = (request: ModelRequest) => ScriptedReply | string | Promise<ScriptedReply | string>;

/** A list is indexed by the request's `step`, so that restarts, replays and concurrent sessions get the same replies. */
export type Script = Responder | readonly (ScriptedReply | string | Responder)[];
