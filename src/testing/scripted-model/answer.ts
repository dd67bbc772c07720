import { createHash } from "node:crypto";
import { callIdsOf } from "./conversation.js";
import { type Answer, Refusal } from "./dialect.js";
import type { ModelRequest, Script, ScriptedReply } from "./script.js";

const DEFAULT_USAGE = { inputTokens: 100, outputTokens: 20, cacheReadTokens: 0, cacheWriteTokens: 0 };
const MAX_PIECE_CHARS = 16_384;

export async function replyTo(script: Script, request: ModelRequest): Promise<ScriptedReply> {
  const entry = typeof script === "function" ? script : script[request.step];
  if (entry === undefined) {
    throw new Refusal(`The script has ${script.length} replies, and this request asks for reply ${request.step + 1}.`);
  }
  const reply = typeof entry === "function" ? await entry(request) : entry;
  return typeof reply === "string" ? { text: reply } : reply;
}

export function answerOf(reply: ScriptedReply, { messages, step }: ModelRequest): Answer {
  const text = reply.text ?? "";
  const usedIds = new Set(callIdsOf(messages));
  const freeId = (position: number): string => {
    // A summary shortens the conversation, so a step can come round again.
    let id = `call_${step}_${position}`;
    while (usedIds.has(id)) id += "x";
    return id;
  };
  return {
    id: createHash("sha256").update(JSON.stringify(messages)).digest("hex").slice(0, 24),
    text,
    textPieces: reply.paceMs ? (text.match(/\S+\s*|\s+/g) ?? []) : piecesOf(text),
    calls: (reply.calls ?? []).map(({ id, name, args = {}, rawArgs = JSON.stringify(args) }, position) => ({
      id: id ?? freeId(position),
      name,
      rawArgs,
      pieces: piecesOf(rawArgs),
    })),
    stop: reply.stop ?? "end",
    usage: { ...DEFAULT_USAGE, ...reply.usage },
  };
}

/** At least two pieces where there can be, so that a client has to join them. */
function piecesOf(text: string): string[] {
  const size = Math.max(1, Math.min(MAX_PIECE_CHARS, Math.ceil(text.length / 2)));
  return text.match(new RegExp(`.{1,${size}}`, "gsu")) ?? [];
}
