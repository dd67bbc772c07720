import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { Button } from "./controls.js";

interface Props {
  title: string;
  confirm: string;
  children: ComponentChildren;
  onClose(): void;
  onConfirm(): unknown;
}

/** Asks before something that cannot be taken back. The safe answer has the focus. */
export function ConfirmDialog({ title, confirm, children, onClose, onConfirm }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  function answer(): void {
    const isConfirmed = dialog.current?.returnValue === "yes";
    onClose();
    if (isConfirmed) onConfirm();
  }
  return (
    <dialog ref={dialog} class="panel" aria-labelledby={titleId} onClose={answer}>
      <div class="form">
        <h2 id={titleId}>{title}</h2>
        <p class="prose">{children}</p>
        <div class="buttons end">
          <Button label="Back" onClick={() => dialog.current?.close()} />
          <Button label={confirm} look="danger" onClick={() => dialog.current?.close("yes")} />
        </div>
      </div>
    </dialog>
  );
}
