import type { Approval } from "../../client/index.js";
import { Exact, Name } from "../text/shown.js";

/** What is approved along with a call, such as an extension's rights and source: whole, like the call. */
export function Exhibits({ exhibits = [] }: Pick<Approval, "exhibits">) {
  if (exhibits.length === 0) return null;
  return (
    <dl class="arguments">
      {exhibits.map(({ title, format, text }) => (
        <div>
          <dt>
            <Name text={title} />
          </dt>
          <dd>
            <Exact text={text} isDiff={format === "diff"} />
          </dd>
        </div>
      ))}
    </dl>
  );
}
