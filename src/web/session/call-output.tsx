import { useMemo, useState } from "preact/hooks";
import { findShellCommand } from "../../client/narration.js";
import { withoutExitRemark } from "../../domain/call-result.js";
import { LIMITS } from "../../domain/limits.js";
import { useAccount } from "../account.js";
import { useQuery } from "../api-hooks.js";
import { Button } from "../components/controls.js";
import { ErrorMessage } from "../components/status.js";
import { Prose } from "../components/text.js";
import { drawOutput, type Span } from "./terminal.js";
import type { CallEntry } from "./transcript.js";

/** Colours and redraws take room without showing, so the end is drawn from more than is shown of it. */
const TAIL_CHARS = 4 * LIMITS.inbox.outputChars;
const POLL_MS = 2000;

type Draw = (text: string) => Span[];

/** For a file or a tool's reply, in which an escape is content. */
const drawPlain: Draw = (text) => [{ text, style: "" }];

export function CallOutput({ entry }: { entry: CallEntry }) {
  const { call, output } = entry;
  if (call.background === "running") return <BackgroundOutput entry={entry} />;
  // Only the stream has the colours. But it stops early for very long output, and only the result says why a call failed.
  const isStreamed = output && call.status === "COMPLETED" && (call.output_bytes ?? 0) <= LIMITS.shell.streamedBytes;
  if (call.output === undefined) return <Output entry={entry} text={output} isPaged={false} />;
  const text = isStreamed ? output : withoutExitRemark(call.output);
  return <Output entry={entry} text={text} isPaged={!isStreamed || call.output_bytes !== undefined} />;
}

/** A background command has no turn to stream its output, so the page asks for the end of it. */
function BackgroundOutput({ entry }: { entry: CallEntry }) {
  const { client } = useAccount();
  const read = (offset: number) =>
    client.executions.output(entry.executionId, entry.call.id, { offset, limit: TAIL_CHARS });
  async function readEnd(): Promise<string> {
    const { text, size } = await read(0);
    return size > TAIL_CHARS ? (await read(size - TAIL_CHARS)).text : text;
  }
  const { value = "" } = useQuery(readEnd, [], { everyMs: POLL_MS });
  return <Output entry={entry} text={value} isPaged />;
}

/** The end of what a call printed, and all of it on request. With `isPaged`, that comes from the server. */
function Output({
  entry: { call, executionId },
  isPaged,
  ...props
}: {
  entry: CallEntry;
  text: string;
  isPaged: boolean;
}) {
  const [isWhole, setWhole] = useState(false);
  const text = props.text.trimEnd();
  const draw = findShellCommand(call) === undefined ? drawPlain : drawOutput;
  const tail = useMemo(() => drawTail(text, draw), [text]);
  if (!text) return null;
  return (
    <div class="output">
      {tail.isCut && (
        <button type="button" class="more" aria-expanded={isWhole} onClick={() => setWhole(!isWhole)}>
          {isWhole ? "Show only the end" : "Show all output"}
        </button>
      )}
      {!isWhole && <pre>{renderSpans(tail.spans)}</pre>}
      {isWhole && !isPaged && <WholeOutput text={text} draw={draw} />}
      {isWhole && isPaged && <PagedOutput executionId={executionId} callId={call.id} draw={draw} />}
    </div>
  );
}

function drawTail(text: string, draw: Draw) {
  const { outputChars, outputLines } = LIMITS.inbox;
  const end = text.slice(-TAIL_CHARS);
  const drawn = draw(end);
  const shown = drawn.map((span) => span.text).join("");
  const cut = shown.length - shown.slice(-outputChars).split("\n").slice(-outputLines).join("\n").length;
  let start = 0;
  const spans = drawn.flatMap((span) => {
    const rest = span.text.slice(Math.max(0, cut - start));
    start += span.text.length;
    return rest ? { ...span, text: rest } : [];
  });
  return { spans, isCut: cut > 0 || end.length < text.length };
}

function renderSpans(spans: Span[]) {
  return spans.map(({ text, style }) => (
    <span class={style || undefined}>
      <Prose text={text} />
    </span>
  ));
}

function WholeOutput({ text, draw }: { text: string; draw: Draw }) {
  return useMemo(
    () => (
      // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard can only scroll what it can focus.
      <pre class="tall" tabIndex={0}>
        {renderSpans(draw(text))}
      </pre>
    ),
    [text],
  );
}

function PagedOutput({ executionId, callId, draw }: { executionId: string; callId: string; draw: Draw }) {
  const { client } = useAccount();
  const [offsets, setOffsets] = useState([0]);
  const offset = offsets.at(-1) ?? 0;
  const { value: page, error } = useQuery(
    () => client.executions.output(executionId, callId, { offset, limit: LIMITS.inbox.outputPageBytes }),
    [offset],
  );
  if (!page) return <ErrorMessage error={error} />;
  const next = page.offset === offset ? page.next_offset : null;
  const figure = (bytes: number): string => bytes.toLocaleString("en");
  const pageButton = (label: string, target: number[] | false) => (
    <Button label={label} look="small" aria-disabled={!target} onClick={() => target && setOffsets(target)} />
  );
  return (
    <>
      <WholeOutput key={page.offset} text={page.text} draw={draw} />
      <ErrorMessage error={error} />
      {page.size > LIMITS.inbox.outputPageBytes && (
        <div class="buttons paging">
          <span class="muted">
            Bytes {figure(page.offset)} to {figure(page.next_offset ?? page.size)} of {figure(page.size)}
          </span>
          {pageButton("Previous page", offset > 0 && offsets.slice(0, -1))}
          {pageButton("Next page", next !== null && [...offsets, next])}
        </div>
      )}
    </>
  );
}
