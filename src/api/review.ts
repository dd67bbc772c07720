import { z } from "zod";
import { LIMITS } from "../domain/limits.js";
import type { Page } from "./common.js";
import { executionRequestSchema } from "./executions.js";

const path = z.string().describe("Relative to the workspace. A name that is not UTF-8 is quoted, with octal escapes.");
const kind = z.enum(["added", "modified", "deleted"]);
const action = z.enum(["keep", "discard", "undo"]).describe("`undo` takes back the latest discard that still stands.");
const decision = z.enum(["keep", "discard"]).nullable().describe("What a person has decided about it, if anything.");
const renamedFrom = path
  .optional()
  .describe("The deleted file that this one came from. A decision on either covers both.");
const ignored = z.boolean().optional().describe("Git ignores the file. It is listed because a file tool changed it.");

export const incompleteSchema = z
  .string()
  .optional()
  .describe("Set where a snapshot failed, so that changes may be missing.");

export const describeIncomplete = (cause = "The workspace could not be recorded."): string =>
  `Review and undo are incomplete, because the last snapshot failed: ${cause}`;

export const reviewPathsSchema = z
  .array(z.string().min(1).max(20_000))
  .min(1)
  .max(LIMITS.review.paths)
  .describe("Files or directories, relative to the workspace.");

export const fileChangeSchema = z.object({
  change_set_id: z.string().describe("`<execution id>:<turn_seq>`."),
  path,
  kind,
  digest: z.string().describe("Git's id of the new content, or of the removed content for a deletion."),
  decision,
  renamed_from: renamedFrom,
  ignored,
});

export const fileDiffSchema = z.object({
  path: path.describe("A file is listed again where someone else edited it between turns, or a decision lies between."),
  kind: z.enum([...kind.options, "renamed"]),
  renamed_from: renamedFrom,
  ignored,
  decision,
  version: z.string().describe("Names this item as it is shown here, for the `versions` of a decision."),
  patch: z.string().describe("A unified diff with git's headers. It holds the file's own text: show it escaped."),
  additions: z.int(),
  deletions: z.int(),
  omitted: z
    .enum(["binary", "too_large", "not_stored", "secret", "ignored"])
    .optional()
    .describe("Why `patch` does not show all of the change. Of an ignored file it shows only the new lines."),
  unattributed: z.boolean().optional().describe("Some of the change cannot be traced to one of the agent's calls."),
});

export const changeDecisionSchema = z.strictObject({
  action,
  paths: reviewPathsSchema.optional().describe("Default: every change that has no decision yet."),
  versions: z
    .array(z.string().min(1).max(64))
    .min(1)
    .max(LIMITS.review.paths)
    .optional()
    .describe(
      "Instead of `paths`: the items of the diff to keep or discard. If one has changed since, any action is 409.",
    ),
  include_unattributed: z
    .boolean()
    .optional()
    .describe("Also discard the named changes that a person or a background process made during a turn."),
  step_back: z
    .boolean()
    .optional()
    .describe("Discard only the last change to each file at `paths`, even if someone has changed the file since."),
});

export const changeOutcomeSchema = z.object({
  action,
  paths: z.array(path).describe("The files that this request kept, discarded or brought back."),
  left_in_place: z.array(path).describe("Not removed, because they may be the user's own or the only copy."),
  notices: z.array(z.string()).optional().describe("What the discard did not undo, and why. Show all of them."),
  undo_command: z.string().optional().describe("Takes this discard back, as the action `undo` does."),
});

const changeProgressSchema = z.object({
  stage: z.enum(["checking", "preparing", "changing", "clearing"]).describe("They come in this order."),
  done: z.int().describe("The files that this stage has dealt with."),
  total: z.int().describe("0 until they have been counted."),
});

export const applyRequestSchema = z.strictObject({
  undo: z.boolean().optional().describe("Take back the session's latest apply instead."),
  markers: z.boolean().optional().describe("Write lines that both sides changed between conflict markers."),
});

export const applyOutcomeSchema = z.object({
  action: z.enum(["apply", "undo"]),
  directory: z.string().describe("The top of the checkout."),
  files: z.array(z.object({ path, kind })).describe("What this request did to the checkout."),
  notices: z.array(z.string()).describe("What was left out, or why nothing changed. Show all of them."),
});

export const changeStatusSchema = z.object({
  progress: changeProgressSchema.nullable().describe("Null while no discard or undo is changing files."),
  version: z
    .string()
    .describe("Changes when the diff should be read again: after a call, turn, keep, discard or undo."),
});

export const forkSchema = z.object({
  session_id: z.string().describe("The new session. Give it a message with `POST /v1/executions`."),
  forked_from: z.string().describe("The execution at whose end it starts."),
  workspace_dir: z.string(),
  model: z.string().nullable().describe("The model that was asked for by name. The fork keeps it."),
  left_out: z.array(path).describe("Files of which the snapshot has no copy."),
});

export const pushRequestSchema = z.strictObject({
  branch: z
    .string()
    .max(200)
    .regex(
      /^(?!.*(\.\.|\.lock(\/|$)|\.$))\w[\w.-]*(\/\w[\w.-]*)*$/,
      "Use a branch name of letters, digits, dots, dashes and slashes",
    ),
  commit_message: z
    .string()
    .max(200)
    .regex(/^(?=\s*\S)[^\p{Cc}]*$/u, "Use one line of text")
    .optional()
    .describe("For work that is not committed yet. Default: the execution's title."),
  environment: executionRequestSchema.shape.environment,
});

export type FileChange = z.infer<typeof fileChangeSchema>;
export type FileDiff = z.infer<typeof fileDiffSchema>;
export type ReviewPage<Item> = Page<Item> & { incomplete?: string };
export type DiffPage = ReviewPage<FileDiff> & { total: number };
export type ChangeDecision = z.infer<typeof changeDecisionSchema>;
export type ChangeOutcome = z.infer<typeof changeOutcomeSchema>;
export type ChangeProgress = z.infer<typeof changeProgressSchema>;
export type ApplyRequest = z.infer<typeof applyRequestSchema>;
export type ApplyOutcome = z.infer<typeof applyOutcomeSchema>;
export type ChangeStatus = z.infer<typeof changeStatusSchema>;
export type Fork = z.infer<typeof forkSchema>;
export type PushRequest = z.infer<typeof pushRequestSchema>;
