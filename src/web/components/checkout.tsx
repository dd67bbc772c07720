import { formatRepository } from "../../client/format.js";
import type { ExecutionSummary } from "../../client/index.js";
import { visibleLine } from "../../domain/visible.js";
import { Icon } from "./icon.js";

/** A repository's short name and its branch. They wrap, since the end of a name often tells it from others. */
export function Checkout({ repository, branch }: Pick<ExecutionSummary, "repository" | "branch">) {
  return (
    <span class="checkout" title={repository === null ? undefined : visibleLine(repository)}>
      {formatRepository({ repository, branch })}{" "}
      {branch !== null && (
        <span class="branch">
          <Icon name="branch" />
          <span class="unseen">on </span>
          {visibleLine(branch)}
        </span>
      )}
    </span>
  );
}
