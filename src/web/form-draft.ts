import { useDraft } from "./drafts.js";

interface FormDraft<Fields> {
  fields: Fields;
  /** New with each change, so that what is sent twice unchanged, even across a reload, is carried out once. */
  idempotencyKey: string;
}

// `randomUUID` is missing on pages that are served over plain HTTP.
export const createKey = (): string => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** The fields of a form that is kept under `name`. */
export function useFormDraft<Fields extends object>(name: string, initial: Fields) {
  const [text, setText] = useDraft(name);
  const kept: FormDraft<Partial<Fields>> = text ? JSON.parse(text) : { fields: {}, idempotencyKey: "" };
  const save = (changes: Partial<Fields>, idempotencyKey: string): void =>
    setText(JSON.stringify({ fields: { ...kept.fields, ...changes }, idempotencyKey }));
  return {
    fields: { ...initial, ...kept.fields },
    idempotencyKey: kept.idempotencyKey,
    change: (changes: Partial<Fields>) => save(changes, createKey()),
    /** For what the page adds to a draft, which leaves it the same request. */
    annotate: (changes: Partial<Fields>) => save(changes, kept.idempotencyKey),
    clear: () => setText(undefined),
  };
}
