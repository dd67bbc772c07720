// The places that src/web/extensions fills.
import type { ComponentType } from "preact";
import { useErrorBoundary } from "preact/hooks";
import type { Client, ExecutionSummary } from "../../client/index.js";
import { messageOf } from "../../domain/errors.js";
import { useAccount } from "../access/account.js";
import { Problem } from "../controls/problem.js";
import { fills } from "../extensions/index.js";

export interface SlotProps {
  client: Client;
  /** The session's open execution, or else its latest. It is read again every second. */
  execution: ExecutionSummary;
}

export interface Fills {
  /** Among the session's details. */
  sidebar?: ComponentType<SlotProps>;
  /** Along the lower edge of the session page, at a fixed height. */
  footer?: ComponentType<SlotProps>;
  /** Over the transcript, and never over a card. */
  overlay?: ComponentType<SlotProps>;
  /** The content of `#/extensions`, which is listed in the bar when this is given. */
  page?: ComponentType<{ client: Client }>;
}

/** Whatever a slot holds is clipped to it, and a fault in it leaves the page working. */
export function Slot({ name, execution }: { name: Exclude<keyof Fills, "page">; execution?: ExecutionSummary }) {
  const { client } = useAccount();
  const [error] = useErrorBoundary();
  const Fill = fills[name];
  return (
    <div class="slot" data-slot={name}>
      {error ? (
        <Problem error={{ message: `An extension failed: ${messageOf(error)}` }} />
      ) : (
        Fill && execution && <Fill client={client} execution={execution} />
      )}
    </div>
  );
}
