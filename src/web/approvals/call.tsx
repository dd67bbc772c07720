import { findShellCommand } from "../../client/narration.js";
import type { JsonObject } from "../../domain/json.js";
import { Exact, Name } from "../text/shown.js";

/** A whole call: every argument, and nothing shortened. A string stands bare, any other value as JSON. */
export function WholeCall({ tool, args }: { tool: string; args: JsonObject }) {
  const command = findShellCommand({ tool, args });
  const others = Object.entries(args).filter(([name]) => command === undefined || name !== "command");
  return (
    <div class="whole-call">
      {command !== undefined && (
        <div class="command">
          <Exact text={command} />
        </div>
      )}
      {command === undefined && others.length === 0 && <p class="muted">It has no arguments.</p>}
      {others.length > 0 && (
        <dl class="arguments">
          {others.map(([name, value]) => (
            <div key={name}>
              <dt>
                <Name text={name} />
                {typeof value !== "string" && " (JSON)"}
              </dt>
              <dd>
                <Exact text={typeof value === "string" ? value : JSON.stringify(value, null, 2)} />
              </dd>
            </div>
          ))}
        </dl>
      )}
    </div>
  );
}
