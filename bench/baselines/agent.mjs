// The agent that Holdfast is measured against: deepagents as its documentation sets it up.
import { ChatAnthropic } from "@langchain/anthropic";
import { Command, DeltaValue, messagesDeltaReducer, StateSchema } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { createDeepAgent, LocalShellBackend } from "deepagents";
import { z } from "zod";

const model = new ChatAnthropic({ model: process.env.HOLDFAST_MODEL.replace("anthropic:", "") });

const deltaState = () =>
  new StateSchema({
    messages: new DeltaValue(
      z.custom().default(() => []),
      { inputSchema: z.custom(), reducer: messagesDeltaReducer },
    ),
  });

const savers = new Map();

/** Runs a task, or with `approve` resumes it, until it ends or asks. Returns whether it asks. */
export async function runAgent({ thread, task, workspace, database, tuned, asks, approve }) {
  if (!savers.has(database)) savers.set(database, SqliteSaver.fromConnString(database));
  const agent = createDeepAgent({
    model,
    checkpointer: savers.get(database),
    backend: await LocalShellBackend.create({ rootDir: workspace, inheritEnv: true }),
    ...(tuned && { stateSchema: deltaState() }),
    ...(asks && { interruptOn: { execute: true } }),
  });
  const input = approve
    ? new Command({ resume: { decisions: [{ type: "approve" }] } })
    : { messages: [{ role: "user", content: task }] };
  const state = await agent.invoke(input, { configurable: { thread_id: thread } });
  return "__interrupt__" in state;
}
