import { useMemo, useState } from "preact/hooks";
import { withoutExitRemark } from "../../domain/call-result.js";
import { LIMITS } from "../../domain/limits.js";
import { useAccount } from "../access/account.js";
import { Problem } from "../controls/problem.js";
import { useLoad } from "../load.js";
import { Prose } from "../text/shown.js";
import type { CallEntry } from "./transcript.js";

function tailOf(text: string): string {
  const start = Math.max(0, text.length - LIMITS.inbox.outputChars);
  return text.slice(start).split("\n").slice(-LIMITS.inbox.outputLines).join("\n");
}

/** The end of what a call printed, and all of it on request. */
export function Output({ entry: { call, output, executionId } }: { entry: CallEntry }) {
  const [isWhole, setWhole] = useState(false);
  const isFinished = call.output !== undefined;
  // Long output is not streamed to its end, but the result has its tail, and says why a call failed.
  const prefersResult = isFinished && (call.output_bytes !== undefined || call.status !== "COMPLETED" || !output);
  const text = (prefersResult ? withoutExitRemark(call.output ?? "") : output).trimEnd();
  const tail = tailOf(text);
  const isCut = tail.length < text.length;
  if (!text) return null;
  return (
    <div class="output">
      {isCut && (
        <button type="button" class="more" aria-expanded={isWhole} onClick={() => setWhole(!isWhole)}>
          {isWhole ? "Show only the end" : "Show all output"}
        </button>
      )}
      {isWhole && prefersResult ? (
        <Pages executionId={executionId} callId={call.id} />
      ) : (
        <Text text={isWhole ? text : tail} isTall={isWhole} />
      )}
    </div>
  );
}

function Text({ text, isTall }: { text: string; isTall: boolean }) {
  return useMemo(
    () => (
      <pre class={isTall ? "tall" : ""} tabIndex={isTall ? 0 : undefined}>
        <Prose text={text} />
      </pre>
    ),
    [text, isTall],
  );
}

function Pages({ executionId, callId }: { executionId: string; callId: string }) {
  const { client } = useAccount();
  const [offsets, setOffsets] = useState([0]);
  const offset = offsets.at(-1) ?? 0;
  const { value: page, error } = useLoad(
    () => client.executions.output(executionId, callId, { offset, limit: LIMITS.inbox.outputPageBytes }),
    [offset],
  );
  if (!page) return <Problem error={error} />;
  const next = page.offset === offset ? page.next_offset : null;
  const figure = (bytes: number): string => bytes.toLocaleString("en");
  return (
    <>
      <Text key={page.offset} text={page.text} isTall />
      <Problem error={error} />
      {page.size > LIMITS.inbox.outputPageBytes && (
        <div class="buttons paging">
          <span class="muted">
            Bytes {figure(page.offset)} to {figure(page.next_offset ?? page.size)} of {figure(page.size)}
          </span>
          <button
            type="button"
            class="button small"
            aria-disabled={offset === 0}
            onClick={() => offset > 0 && setOffsets(offsets.slice(0, -1))}
          >
            Previous page
          </button>
          <button
            type="button"
            class="button small"
            aria-disabled={next === null}
            onClick={() => next !== null && setOffsets([...offsets, next])}
          >
            Next page
          </button>
        </div>
      )}
    </>
  );
}
