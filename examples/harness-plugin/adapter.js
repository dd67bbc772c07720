/** @import { CallRequest, HarnessAdapter, Turn, TurnOutcome } from "@holdfast/runner" */

/** @returns {HarnessAdapter} */
export default function createMiniAdapter() {
  // One instance serves every session at once, so it keeps nothing of its own.
  return {
    capabilities: { threadId: "session", subagents: "none" },
    async boot() {},
    async runTurn(turn) {
      try {
        return await converse(turn);
      } catch (error) {
        if (turn.signal.aborted) return { kind: "suspended" };
        const { code = "engine_failed", retryable = true } = error instanceof ModelError ? error : {};
        return { kind: "failed", error: { code, message: `The mini harness failed: ${error.message}` }, retryable };
      }
    },
    async releaseSession() {},
    async shutdown() {},
  };
}

class ModelError extends Error {
  constructor(status, text) {
    super(`the model answered ${status}: ${text.slice(0, 500)}`);
    this.retryable = status === 429 || status >= 500;
    this.code = this.retryable ? "model_unavailable" : "model_rejected";
  }
}

/** @param {Turn} turn @returns {Promise<TurnOutcome>} */
async function converse(turn) {
  // An engine with long conversations keeps them in `turn.engineDir`, and saves only a pointer.
  const messages = structuredClone(turn.state?.messages ?? []);
  const save = () => turn.saveState({ executionId: turn.executionId, messages });
  const answerCalls = (texts) => {
    const calls = messages.at(-1)?.tool_calls ?? [];
    messages.push(...calls.map(({ id }, index) => ({ role: "tool", tool_call_id: id, content: texts[index] })));
  };

  if (turn.state?.executionId !== turn.executionId) {
    // A cancelled execution may have left calls without an answer.
    const results = await Promise.all(openCalls(messages).map((request) => turn.recall(request)));
    answerCalls(results.map((result) => result?.text ?? "This call did not run."));
    messages.push({ role: "user", content: turn.message });
  }

  for (;;) {
    // After an approval or a crash, the same requests get their recorded results.
    const answers = await Promise.all(openCalls(messages).map((request) => turn.call(request)));
    if (answers.some(({ kind }) => kind === "suspended")) return { kind: "suspended" };
    answerCalls(answers.map(({ result }) => result.text));

    const notes = await turn.notes();
    messages.push(...notes.map(({ text }) => ({ role: "user", content: text })));
    const last = messages.at(-1);
    if (last.role === "assistant") return { kind: "completed", text: last.content ?? "" };

    if ((await turn.beginStep()) === "suspended") return { kind: "suspended" };
    const reply = await askModel(turn, messages);
    messages.push(reply);
    // Before any of the reply's calls starts, so that each has the same key after a crash.
    await save();
    await turn.markDelivered(notes.map(({ id }) => id));
    if (reply.content) turn.emit({ type: "text.delta", message_id: `${messages.length}`, text: reply.content });
  }
}

/** The calls of the latest message, keyed by their place: providers reuse their own ids. @returns {CallRequest[]} */
function openCalls(messages) {
  return (messages.at(-1)?.tool_calls ?? []).map(({ function: { name, arguments: json } }, position) => {
    const request = { key: `${messages.length}/${position}`, tool: name };
    try {
      return { ...request, args: { ...JSON.parse(json) } };
    } catch {
      return { ...request, args: {}, malformed: "The arguments are not valid JSON." };
    }
  });
}

/** @param {Turn} turn */
async function askModel(turn, messages) {
  const { OPENAI_BASE_URL = "https://api.openai.com/v1", OPENAI_API_KEY, HOLDFAST_MODEL } = turn.providers;
  const response = await fetch(`${OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json", authorization: `Bearer ${OPENAI_API_KEY}` },
    signal: turn.signal,
    body: JSON.stringify({
      model: (turn.agent.model ?? HOLDFAST_MODEL ?? "mini:gpt-5.5").replace(/^(mini|openai):/i, ""),
      messages: [{ role: "system", content: turn.instructions }, ...messages],
      tools: turn.tools.map(({ name, description, inputSchema }) => ({
        type: "function",
        function: { name, description, parameters: inputSchema },
      })),
    }),
  });
  if (!response.ok) throw new ModelError(response.status, await response.text());
  const { choices, usage } = await response.json();
  await turn.recordUsage({
    inputTokens: usage?.prompt_tokens ?? 0,
    outputTokens: usage?.completion_tokens ?? 0,
    cacheReadTokens: 0,
    cacheWriteTokens: 0,
    costUsd: undefined,
  });
  const { content, tool_calls } = choices[0].message;
  return { role: "assistant", content, ...(tool_calls?.length > 0 && { tool_calls }) };
}
