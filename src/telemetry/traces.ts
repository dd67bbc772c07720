// Spans by OpenTelemetry's GenAI conventions, as of semantic conventions 1.41. Loaded only where traces are asked for.
import { AsyncLocalStorage } from "node:async_hooks";
import { type Attributes, ROOT_CONTEXT, type Span, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { OTLPTraceExporter as JsonExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { OTLPTraceExporter as ProtobufExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { toFailure } from "../domain/errors.js";
import type { ModelUsage } from "../domain/schemas.js";
import type { Observer, Operation } from "./observer.js";

export interface Traces extends Observer {
  /** Sends the spans that are left. */
  close(): Promise<void>;
}

interface OpenSpan {
  span: Span;
  /** What every span of the turn says. */
  common: Attributes;
  usage: Record<string, number>;
  parent: OpenSpan | undefined;
}

function describe(operation: Operation): { name: string; kind: SpanKind; attributes: Attributes; common?: Attributes } {
  switch (operation.kind) {
    case "turn":
      return {
        name: "invoke_agent",
        kind: SpanKind.INTERNAL,
        attributes: {
          "gen_ai.operation.name": "invoke_agent",
          "gen_ai.provider.name": operation.harness,
          "gen_ai.agent.id": operation.agentId,
          "holdfast.turn_seq": operation.turnSeq,
        },
        common: { "gen_ai.conversation.id": operation.sessionId, "holdfast.execution.id": operation.executionId },
      };
    case "model_request": {
      const { hostname, port, protocol } = new URL(operation.baseUrl);
      return {
        name: `chat ${operation.model}`,
        kind: SpanKind.CLIENT,
        attributes: {
          "gen_ai.operation.name": "chat",
          "gen_ai.provider.name": operation.provider,
          "gen_ai.request.model": operation.model,
          "gen_ai.request.stream": true,
          "server.address": hostname,
          "server.port": Number(port || (protocol === "https:" ? 443 : 80)),
        },
      };
    }
    case "tool_run":
      return {
        name: `execute_tool ${operation.tool}`,
        kind: SpanKind.INTERNAL,
        attributes: {
          "gen_ai.operation.name": "execute_tool",
          "gen_ai.tool.name": operation.tool,
          "gen_ai.tool.call.id": operation.callId,
        },
      };
  }
}

/** A turn's span has the sum of its requests'. */
function addUsage(open: OpenSpan | undefined, usage: ModelUsage): void {
  if (!open) return;
  const amounts = {
    "gen_ai.usage.input_tokens": usage.inputTokens,
    "gen_ai.usage.output_tokens": usage.outputTokens,
    "gen_ai.usage.cache_read.input_tokens": usage.cacheReadTokens,
    "gen_ai.usage.cache_creation.input_tokens": usage.cacheWriteTokens,
    ...(usage.costUsd !== undefined && { "holdfast.cost_usd": usage.costUsd }),
  };
  for (const [name, amount] of Object.entries(amounts)) open.usage[name] = (open.usage[name] ?? 0) + amount;
  addUsage(open.parent, usage);
}

/** The code alone: a message could quote a prompt or a command's output. */
function fail(span: Span, code: string): void {
  span.setAttribute("error.type", code).setStatus({ code: SpanStatusCode.ERROR });
}

/** The SDK reads the other `OTEL_*` variables itself. Nothing is registered globally, so no library adds content. */
export function startTraces({ json, version }: { json: boolean; version: string }): Traces {
  const provider = new BasicTracerProvider({
    resource: defaultResource()
      .merge(resourceFromAttributes({ "service.name": "holdfast-worker", "service.version": version }))
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(json ? new JsonExporter() : new ProtobufExporter())],
  });
  const tracer = provider.getTracer("holdfast", version);
  const current = new AsyncLocalStorage<OpenSpan>();

  return {
    async around(operation, work) {
      const parent = operation.kind === "turn" ? undefined : current.getStore();
      const { name, kind, attributes, common = parent?.common ?? {} } = describe(operation);
      const context = parent ? trace.setSpan(ROOT_CONTEXT, parent.span) : ROOT_CONTEXT;
      const span = tracer.startSpan(name, { kind, attributes: { ...attributes, ...common } }, context);
      const open: OpenSpan = { span, common, usage: {}, parent };
      try {
        return await current.run(open, work);
      } catch (error) {
        fail(span, toFailure(error).code);
        throw error;
      } finally {
        span.setAttributes(open.usage).end();
      }
    },

    note(fact) {
      const open = current.getStore();
      if (!open) return;
      if (fact.kind === "usage") addUsage(open, fact.usage);
      if (fact.kind === "failure") fail(open.span, fact.code);
      if (fact.kind === "unknown_outcome") fail(open.span, "outcome_unknown");
    },

    close: () => provider.shutdown(),
  };
}
