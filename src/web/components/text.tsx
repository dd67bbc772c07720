// Every text from a person, a model or a tool reaches the page through src/domain/visible.ts, as text nodes.
import { Fragment } from "preact";
import { splitEscapes, visible, visibleCode, visibleLine, visibleProse } from "../../domain/visible.js";

/** Past this many, escapes are still written out but no longer highlighted. */
const MAX_HIGHLIGHTED_PIECES = 2000;

function Highlighted({ shown }: { shown: string }) {
  const pieces = splitEscapes(shown);
  if (pieces.length > MAX_HIGHLIGHTED_PIECES) return shown;
  return pieces.map(({ text, escaped }) => (escaped ? <mark>{text}</mark> : text));
}

/** A path or a name, on one line. */
export function InlineName({ text }: { text: string }) {
  return (
    <span class="exact">
      <Highlighted shown={visibleLine(text)} />
    </span>
  );
}

/** What is approved: whole, and with each line numbered, so that a wrapped line cannot pass for two. */
export function ExactText({ text, isDiff = false }: { text: string; isDiff?: boolean }) {
  const lines = visible(text).split("\n");
  return (
    <div class={`code exact ${lines.length > 1 ? "numbered" : ""}`}>
      {lines.map((line) => (
        <div class="line" data-sign={isDiff ? line[0] : undefined}>
          <span>
            <Highlighted shown={line} />
          </span>
        </div>
      ))}
    </div>
  );
}

export function CodeLine({ text }: { text: string }) {
  return <Highlighted shown={visibleCode(text)} />;
}

/** What is read but not approved. `as` names an element to put around it. */
export function Prose({ text, as: Tag = Fragment }: { text: string; as?: "code" | "pre" | "q" | typeof Fragment }) {
  return (
    <Tag>
      <Highlighted shown={visibleProse(text)} />
    </Tag>
  );
}

/** One of Holdfast's own sentences, which quote commands in backticks. With an odd backtick, all stay as they are. */
export function Sentence({ text }: { text: string }) {
  const parts = text.split("`");
  if (parts.length % 2 === 0) return <Prose text={text} />;
  return parts.map((part, index) => <Prose as={index % 2 === 0 ? undefined : "code"} text={part} />);
}
