import fc from "fast-check";
import { expect, test } from "vitest";
import { type CallEntry, Transcript } from "../../src/web/session/transcript.js";

const numbered = (bodies, execution_id = "aex_1") =>
  bodies.map((body, index) => ({ ...body, id: index + 1, execution_id, at: "" }));
const say = (message_id, text, parent_call_id?) => ({ type: "text.delta", message_id, text, parent_call_id });
const call = (id, status, more = {}) => ({
  type: "call.updated",
  call: { id, tool: "execute", args: {}, message: "", status, ...more },
});
const print = (call_id, text) => ({ type: "call.output", call_id, text });

function transcriptOf(events): Transcript {
  const transcript = new Transcript();
  for (const event of events) transcript.apply(event);
  return transcript;
}

test("events that are read again, from any earlier point, change nothing", () => {
  const id = fc.constantFrom("a", "b", "c");
  const body = fc.oneof(
    fc.tuple(id, fc.string(), fc.option(id, { nil: undefined })).map((parts) => say(...parts)),
    fc.tuple(id, fc.constantFrom("RUNNING", "COMPLETED")).map((parts) => call(...parts)),
    fc.tuple(id, fc.string()).map((parts) => print(...parts)),
  );
  const property = fc.property(fc.array(body), fc.nat(10), fc.nat(10), (bodies, cut, back) => {
    const events = numbered(bodies);
    const resumed = [...events.slice(0, cut), ...events.slice(Math.max(0, cut - back))];
    expect(transcriptOf(resumed).entries).toEqual(transcriptOf(events).entries);
  });
  fc.assert(property, { seed: 6 });
});

test("a change inside a sub-agent's entry marks the call around it, and no other entry", () => {
  const events = numbered([
    say("m", "Hello"),
    call("task", "RUNNING"),
    call("inner", "RUNNING", { parent_call_id: "task" }),
    print("inner", "x"),
  ]);
  const transcript = transcriptOf(events.slice(0, -1));
  const before = transcript.entries.map(({ revision }) => revision);
  transcript.apply(events[3]);
  expect(transcript.entries.map(({ revision }, index) => revision > before[index])).toEqual([false, true]);
  expect((transcript.entries[1] as CallEntry).entries).toMatchObject([{ output: "x" }]);
});

test("a command that is run again shows only the output of its latest run", () => {
  const bodies = [
    call("a", "RUNNING"),
    print("a", "first"),
    call("a", "WAITING_APPROVAL"),
    call("a", "RUNNING"),
    print("a", "second"),
  ];
  expect(transcriptOf(numbered(bodies)).entries).toMatchObject([{ output: "second" }]);
});

test("a result is told once, whether or not it was streamed", () => {
  const ended = { type: "execution.ended", phase: "COMPLETED", result: "Done.", error: null, usage: {} };
  const { entries } = transcriptOf([
    ...numbered([say("m", "Do"), say("m", "ne."), ended]),
    ...numbered([ended], "aex_2"),
  ]);
  expect(entries.map((entry) => (entry.kind === "text" ? entry.text : entry.kind))).toEqual([
    "Done.",
    "ending",
    "Done.",
    "ending",
  ]);
});

test("an event of a later release is passed over", () => {
  expect(transcriptOf(numbered([{ type: "not.yet.known" }, say("m", "Hi")])).entries).toMatchObject([{ text: "Hi" }]);
});

test("an earlier run is shown with its own todos, not with a later run's", () => {
  const note = (content, id) => numbered([{ type: "todos.updated", todos: [{ content }] }], id);
  const transcript = transcriptOf([...note("first", "aex_1"), ...note("second", "aex_2")]);
  expect(transcript.listTodos([{ id: "aex_1" }])).toEqual([{ content: "first" }]);
  expect(transcript.listTodos([{ id: "aex_1" }, { id: "aex_2" }, { id: "aex_3" }])).toEqual([{ content: "second" }]);
});
