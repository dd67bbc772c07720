// For scripts that drive an external engine, which renames our tools and gets some results in its prompts.
import type { ModelRequest } from "../../../src/testing/index.js";

export const toolOf = ({ tools }: ModelRequest, tool: string) =>
  tools.find((name) => name === tool || name.endsWith(`_${tool}`)) ?? tool;

const textOf = (messages: ModelRequest["messages"]) =>
  messages.flatMap(({ role, text }) => (role === "assistant" ? [] : [text])).join("\n");

/** All that the model has been told. */
export const heard = ({ messages }: ModelRequest) => textOf(messages);

/** What the model has been told since it last spoke. */
export const lastHeard = ({ messages }: ModelRequest) =>
  textOf(messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1));
