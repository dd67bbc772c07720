import { AsyncLocalStorage } from "node:async_hooks";
import { LangChainTracer } from "@langchain/core/tracers/tracer_langchain";

type EnclosingRun = ReturnType<typeof LangChainTracer.getTraceableRunTree>;

const untraced = new AsyncLocalStorage<EnclosingRun>();

// LangChain has no switch for one run. Before it reads the environment it asks for the enclosing run, but LangGraph
// drops that on the way to its nodes. So the answer comes from a scope of our own, and other code is left as it was.
const enclosingRun = LangChainTracer.getTraceableRunTree;
LangChainTracer.getTraceableRunTree = () => untraced.getStore() ?? enclosingRun();

/** Runs LangChain code that sends nothing to LangSmith, whatever `LANGSMITH_TRACING` and its like say. */
export function withoutTracing<Result>(run: () => Result): Result {
  return untraced.run({ tracingEnabled: false } as EnclosingRun, run);
}
