// What a person has typed and not yet sent. It is kept for as long as the tab is, across navigation and reloads.
import { useMemo, useState } from "preact/hooks";
import { listStorage, readStorage, writeStorage } from "./storage.js";

const PREFIX = "draft.";

/** Like `useState`, for the text that is kept under `name`. Setting `undefined` forgets it. */
export function useDraft(name: string, initial = ""): [text: string, setText: (text: string | undefined) => void] {
  const draft = useMemo(() => ({ text: readStorage("sessionStorage", PREFIX + name) }), [name]);
  const [, setEdits] = useState(0);
  function setText(text: string | undefined): void {
    draft.text = text === initial ? undefined : text;
    writeStorage("sessionStorage", PREFIX + name, draft.text);
    setEdits((count) => count + 1);
  }
  return [draft.text ?? initial, setText];
}

/** Forgets this tab's drafts, or those whose names start with `prefix`. */
export function clearDrafts(prefix = ""): void {
  for (const name of listStorage("sessionStorage"))
    if (name.startsWith(PREFIX + prefix)) writeStorage("sessionStorage", name, undefined);
}
