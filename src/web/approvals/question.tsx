// What a card shows in place of a call and its choices, when the agent asks a question.
import type { Approval } from "../../client/index.js";
import { readQuestion } from "../../domain/question.js";
import { mayActOn, useAccount } from "../account.js";
import { useQuery } from "../api-hooks.js";
import { Button, isSendKey } from "../components/controls.js";
import { Markdown } from "../components/markdown.js";
import { Prose } from "../components/text.js";
import { useDraft } from "../drafts.js";
import { draftPrefix } from "./use-decision.js";
import type { Attempt } from "./use-queue.js";

export function QuestionText({ approval }: { approval: Approval }) {
  return <Markdown text={readQuestion(approval.args).text} />;
}

interface FormProps {
  approval: Approval;
  isReady: boolean;
  onReply(input: KeyboardEvent | MouseEvent, decision: Attempt["decision"]): void;
}

export function AnswerForm({ approval, isReady, onReply }: FormProps) {
  const { client, me } = useAccount();
  const [text, setText] = useDraft(`${draftPrefix(approval)}answer`);
  // Only for a submitter does it matter whose run this is.
  const own = useQuery(async () => (me.role === "submitter" ? client.executions.get(approval.execution_id) : null), []);
  if (!mayActOn(me, own.value ? [own.value] : [], "approver")) {
    return <p class="muted">This is for an approver to answer, or for whoever started the run.</p>;
  }
  function answer(input: KeyboardEvent | MouseEvent, comment: string): void {
    input.preventDefault();
    if (comment.trim()) onReply(input, { action: "answer", comment });
  }
  const { options } = readQuestion(approval.args);
  return (
    <div class="answer">
      {options.map((option) => (
        <Button
          label={<Prose text={option} />}
          look="option"
          aria-disabled={!isReady}
          onClick={(event) => answer(event, option)}
        />
      ))}
      <label class="field">
        {options.length > 0 ? "Or your own answer" : "Your answer"}
        <textarea
          rows={Math.min(6, text.split("\n").length)}
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
          onKeyDown={(event) => isSendKey(event) && answer(event, text)}
        />
      </label>
      <div class="buttons">
        <Button
          label="Answer"
          look="primary"
          aria-disabled={!isReady || !text.trim()}
          onClick={(event) => answer(event, text)}
        />
        <Button
          label="Let the agent decide"
          aria-disabled={!isReady}
          onClick={(event) => onReply(event, { action: "skip" })}
        />
      </div>
    </div>
  );
}
