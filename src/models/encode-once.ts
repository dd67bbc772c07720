// The library encodes the whole conversation as JSON at each step, which over 500 steps adds a fifth to the worker's
// work. So it is given a short token in place of each long result, and the request gets that result as encoded before.
import { randomUUID } from "node:crypto";
import type { LanguageModelV3Message } from "@ai-sdk/provider";
import type { Prompt } from "./prompt.js";

const MIN_CHARS = 500;

/** Random, so that no text in a conversation can pass for a token. */
const PREFIX = randomUUID();
const TOKEN = new RegExp(`"(${PREFIX}-\\d+)"`);

type ToolContent = Extract<LanguageModelV3Message, { role: "tool" }>["content"];

const encoded = new WeakMap<ToolContent, { token: string; content: ToolContent; json: Buffer }>();
let count = 0;

/** Holds the body of one request at a time. A new buffer for each step would double the full garbage collections. */
export interface BodySpace {
  buffer?: Buffer;
}

/** `expand` turns the body that the library made of `prompt` into the one to send. */
export function abbreviate(whole: Prompt, space: BodySpace): { prompt: Prompt; expand(body: string): Buffer } {
  const results = new Map<string, Buffer>();
  const prompt = whole.map((message) => {
    if (message.role !== "tool") return message;
    let known = encoded.get(message.content);
    if (!known) {
      const [part, ...others] = message.content;
      if (part?.type !== "tool-result" || part.output.type !== "text" || part.output.value.length < MIN_CHARS)
        return message;
      const token = `${PREFIX}-${count++}`;
      const content = [{ ...part, output: { ...part.output, value: token } }, ...others];
      known = { token, content, json: Buffer.from(JSON.stringify(part.output.value)) };
      encoded.set(message.content, known);
    }
    results.set(known.token, known.json);
    return { ...message, content: known.content };
  });
  return {
    prompt,
    expand(body) {
      const pieces = body.split(TOKEN);
      if (pieces.length !== 2 * results.size + 1) throw new Error("The library did not pass on each tool result.");
      const parts = pieces.map((piece, at) => (at % 2 === 1 && results.get(piece)) || piece);
      const size = parts.reduce((sum, part) => sum + Buffer.byteLength(part), 0);
      const buffer = space.buffer && space.buffer.length >= size ? space.buffer : Buffer.alloc(Math.ceil(size * 1.5));
      space.buffer = buffer;
      let at = 0;
      for (const part of parts) at += typeof part === "string" ? buffer.write(part, at) : part.copy(buffer, at);
      return buffer.subarray(0, size);
    },
  };
}
