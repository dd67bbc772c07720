import { Sentence } from "../text/shown.js";
import { Icon } from "./icon.js";

export function Problem({ error }: { error: { message: string } | undefined }) {
  if (!error) return null;
  return (
    <p class="callout bad" role="alert">
      <Icon name="warning" />
      <span class="prose">
        <Sentence text={error.message} />
      </span>
    </p>
  );
}
