import { HoldfastError, messageOf } from "../../domain/errors.js";
import { type BuiltInTool, READ_ONLY, type ToolBehavior } from "../tool.js";
import { fault } from "./faults.js";
import type { FileScope } from "./locate.js";

/** A read that fails has changed nothing, and a new turn would only meet the same failure, so the model is told. */
export function defineReadTool(name: string, create: (scope: FileScope) => ToolBehavior<unknown>): BuiltInTool {
  return {
    name,
    traits: READ_ONLY,
    create(scope) {
      const tool = create(scope);
      return {
        ...tool,
        run: (call, context) =>
          tool.run(call, context).catch((error: unknown) => {
            context.signal.throwIfAborted();
            const isForModel = error instanceof HoldfastError && error.code === "invalid_arguments";
            throw isForModel ? error : fault(`${name} failed: ${messageOf(error)}.`);
          }),
      };
    },
  };
}
