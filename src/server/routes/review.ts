import type { Context } from "hono";
import { z } from "zod";
import {
  applyOutcomeSchema,
  applyRequestSchema,
  changeDecisionSchema,
  changeOutcomeSchema,
  changeStatusSchema,
  fileChangeSchema,
  fileDiffSchema,
  incompleteSchema,
  reviewPathsSchema,
} from "../../api/review.js";
import { readBoundDiff } from "../../control/review/bound-diff.js";
import { decideChanges } from "../../control/review/decide.js";
import { listChanges, readChangeStatus, readDiff, readPatch } from "../../control/review/read.js";
import { applyWorktree } from "../../control/worktree/apply.js";
import { HoldfastError } from "../../domain/errors.js";
import { createQueue } from "../../domain/queue.js";
import { type ApiEnv, tokenKey } from "../http/context.js";
import { wholeResponse } from "../http/responses.js";
import { pageQuery, pageSchema, route } from "../route.js";

const PATCH_MEDIA_TYPE = "text/x-diff";

const readings = createQueue();

/** These replies are built whole and can be large, so a token gets those of one execution one at a time. */
function inTurn<Result>(c: Context<ApiEnv>, read: () => Promise<Result>): Promise<Result> {
  const readIfWanted = async (): Promise<Result> => {
    if (c.env.outgoing.destroyed) throw new HoldfastError("request_timeout", "The client has left.");
    return read();
  };
  return readings.add(readIfWanted, `${tokenKey(c)} ${c.req.param("id")}`);
}

export const reviewRoutes = {
  listChanges: route("GET /v1/executions/{id}/changes", listChanges, {
    summary: "List the files that an execution changed, by change set",
    reply: [200, "All of them, on one page.", pageSchema(fileChangeSchema).extend({ incomplete: incompleteSchema })],
    handle: (list, { params, c }) => inTurn(c, () => list(params.id)),
  }),
  readDiff: route("GET /v1/executions/{id}/diff", readDiff, {
    summary: "Read an execution's changes so far, file by file",
    query: pageQuery.extend({
      path: z.preprocess((path) => (typeof path === "string" ? [path] : path), reviewPathsSchema).optional(),
    }),
    reply: [
      200,
      "A page of diffs.",
      pageSchema(fileDiffSchema).extend({
        total: z.int().describe("The items on all pages."),
        incomplete: incompleteSchema,
      }),
    ],
    handle: (read, { params, query: { path, ...page }, c }) =>
      inTurn(c, () => read(params.id, { ...page, paths: path })),
  }),
  readBoundDiff: route("GET /v1/approvals/{id}/diff", readBoundDiff, {
    summary: "Read the changes up to the files that an approval is bound to, whoever made them",
    query: pageQuery,
    reply: [200, "A page of diffs. Those that are not the agent's alone come first.", pageSchema(fileDiffSchema)],
    handle: (read, { params, query, c }) => inTurn(c, () => read(params.id, query)),
  }),
  readPatch: route("GET /v1/executions/{id}/patch", readPatch, {
    summary: "Read the session's work up to this execution as one patch",
    reply: [200, "Bytes for `git apply`, not always UTF-8.", z.string().meta({ format: "binary" }), PATCH_MEDIA_TYPE],
    handle: async (read, { params, c }) => wholeResponse(c, await inTurn(c, () => read(params.id)), PATCH_MEDIA_TYPE),
  }),
  decideChanges: route("POST /v1/executions/{id}/changes/decision", decideChanges, {
    summary:
      "Keep or discard changes, or undo a discard. One that would destroy a later edit is 409 and changes nothing",
    body: changeDecisionSchema,
    reply: [200, "What was kept or discarded.", changeOutcomeSchema],
    handle: (decide, { params, body, log }) => decide(params.id, body, log),
  }),
  applyWorktree: route("POST /v1/executions/{id}/apply", applyWorktree, {
    summary: "Merge a worktree's result into the user's checkout, or undo that. A conflict is 409 and changes nothing",
    body: applyRequestSchema,
    reply: [200, "What changed in the checkout.", applyOutcomeSchema],
    handle: (apply, { params, body }) => apply(params.id, body),
  }),
  readChangeProgress: route("GET /v1/executions/{id}/changes/progress", readChangeStatus, {
    summary: "See how far a discard or an undo has come",
    reply: [200, "Its progress, and the diff's version.", changeStatusSchema],
    handle: (read, { params }) => read(params.id),
  }),
};
