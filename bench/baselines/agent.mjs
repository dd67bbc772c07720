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
const agents = new Map();

async function agentFor({ workspace, database, tuned, asks }) {
  if (!savers.has(database)) savers.set(database, SqliteSaver.fromConnString(database));
  return createDeepAgent({
    model,
    checkpointer: savers.get(database),
    backend: await LocalShellBackend.create({ rootDir: workspace, inheritEnv: true }),
    ...(tuned && { stateSchema: deltaState() }),
    ...(asks && { interruptOn: { execute: true } }),
  });
}

/** Runs a task, or with `approve` resumes it, until it ends or asks. Returns whether it asks. */
export async function runAgent({ thread, task, approve, ...job }) {
  const agent = agents.get(thread) ?? (await agentFor(job));
  const input = approve
    ? new Command({ resume: { decisions: [{ type: "approve" }] } })
    : { messages: [{ role: "user", content: task }] };
  const state = await agent.invoke(input, { configurable: { thread_id: thread } });
  const isAsking = "__interrupt__" in state;
  // Kept for the resume, so that building it is no part of a decision's delay.
  if (isAsking) agents.set(thread, agent);
  return isAsking;
}
