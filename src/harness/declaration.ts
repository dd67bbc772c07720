import { z } from "zod";
import { LIMITS } from "../domain/limits.js";
import type { HarnessCapabilities } from "./port.js";

/** What is known of a harness without loading its engine. */
export interface HarnessDeclaration {
  id: string;
  activity: string;
  threadId: HarnessCapabilities["threadId"];
  /** The models that it takes when an agent names no harness: `provider:name`, or `provider:start*`. */
  models?: readonly string[];
  /** The package that it came from, unless it is built in. */
  plugin?: { name: string; version: string };
  /** An optional package without which it cannot boot, and the oldest Node on which that package works. */
  needs?: { name: string; version: string; node?: string };
  /** The registry checks that what comes back is an adapter. */
  create(): Promise<unknown>;
}

export const harnessIdSchema = z
  .string()
  .regex(
    new RegExp(String.raw`^[A-Za-z0-9][\w-]{0,${LIMITS.plugins.harnessIdChars - 1}}$`),
    `Use up to ${LIMITS.plugins.harnessIdChars} letters, digits, dashes and underscores`,
  );

export const activityNameSchema = z
  .string()
  .regex(
    new RegExp(String.raw`^[A-Za-z][\w./-]{0,${LIMITS.plugins.activityNameChars - 1}}$`),
    `Use a name like ExecuteAcme, of up to ${LIMITS.plugins.activityNameChars} characters`,
  );

/** The worker's other activities, and the method that `createHarnessActivities` puts beside them. */
const RESERVED_ACTIVITIES = ["EnsureThread", "NextStep", "EndExecution", "close"];

const equalsIgnoringCase = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();

/** Why a harness cannot stand beside `others`, if it cannot. Names that differ only in case count as one. */
export function findNameConflict(
  { id, activity }: HarnessDeclaration,
  others: readonly HarnessDeclaration[],
): string | undefined {
  const formatOwner = ({ plugin }: HarnessDeclaration): string => (plugin ? ` by the plugin ${plugin.name}` : "");
  const sameId = others.find((other) => equalsIgnoringCase(other.id, id));
  if (sameId) return `the harness id ${id} is already taken${formatOwner(sameId)}`;
  const sameActivity = others.find((other) => equalsIgnoringCase(other.activity, activity));
  if (sameActivity) return `the activity name ${activity} is already taken by the harness ${sameActivity.id}`;
  const isReserved = RESERVED_ACTIVITIES.some((reserved) => equalsIgnoringCase(reserved, activity));
  return isReserved ? `the activity name ${activity} is reserved for Holdfast's own use` : undefined;
}

// Apart from its adapter, because every worker reads this and only some load the engine.
/** The optional package, at the version that is tested, and the oldest Node on which it works. */
export const CURSOR_SDK = { name: "@cursor/sdk", version: "1.5.3", node: "22.13" };
