import type { DecisionSummary } from "../../client/narration.js";
import { Icon } from "../controls/icon.js";
import { Prose } from "../text/shown.js";

const ICONS = { good: "check", bad: "cross", plain: "dash" } as const;

export function VerdictLine({ verdict: { words, tone, comment } }: { verdict: DecisionSummary }) {
  return (
    <p class={`verdict ${tone}`}>
      <Icon name={ICONS[tone]} />
      <span>
        {words}
        {comment && (
          <>
            {" "}
            <q>
              <Prose text={comment} />
            </q>
          </>
        )}
      </span>
    </p>
  );
}
