import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";

interface Props {
  title: string;
  confirm: string;
  children: ComponentChildren;
  onAnswer(isConfirmed: boolean): void;
}

/** Asks before something that cannot be taken back. The safe answer has the focus. */
export function ConfirmDialog({ title, confirm, children, onAnswer }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog
      ref={dialog}
      class="panel"
      aria-labelledby={titleId}
      onClose={({ currentTarget }) => onAnswer(currentTarget.returnValue === "yes")}
    >
      <div class="form">
        <h2 id={titleId}>{title}</h2>
        <p class="prose">{children}</p>
        <div class="buttons end">
          <button type="button" class="button" onClick={() => dialog.current?.close()}>
            Back
          </button>
          <button type="button" class="button danger" onClick={() => dialog.current?.close("yes")}>
            {confirm}
          </button>
        </div>
      </div>
    </dialog>
  );
}
