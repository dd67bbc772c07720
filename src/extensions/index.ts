import { errorMessage as messageOf } from "../domain/errors.js";
import { collectRevisions } from "../store/extensions.js";
import type { Tool, ToolScope } from "../tools/tool.js";
import { SAFE_MODE_IS_ON } from "./records/runs.js";
import { defineTool } from "./tools/define.js";
import { activeTools, invokeTool } from "./tools/invoke.js";
import { manageTool } from "./tools/manage.js";
import { testTool } from "./tools/test.js";
import { openWorkshop, type WorkshopParts } from "./workshop.js";

interface ExtensionTools {
  /** Changes with each activation. */
  tools(): Tool[];
  warnings: string[];
  close(): Promise<void>;
}

/** The four tools and those of the active extensions, for one turn. The first turn of an execution pins its set. */
export async function openExtensionTools(scope: ToolScope, parts: WorkshopParts): Promise<ExtensionTools> {
  const workshop = await openWorkshop(scope, parts);
  const own = [defineTool(workshop), testTool(workshop), manageTool(workshop), invokeTool(workshop)];
  return {
    // Each tool is only ever handed the arguments that its own `parse` returned.
    tools: () => (workshop.holdings.safeMode ? [] : ([...own, ...activeTools(workshop)] as Tool<unknown>[] as Tool[])),
    warnings: workshop.holdings.safeMode ? [SAFE_MODE_IS_ON] : [],
    close: () =>
      collectRevisions(parts.store).catch((error: unknown) =>
        scope.log.warn({ error: messageOf(error) }, "extensions.not_collected"),
      ),
  };
}
