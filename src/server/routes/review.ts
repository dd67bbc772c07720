import { z } from "zod";
import {
  changeDecisionSchema,
  changeOutcomeSchema,
  changeProgressSchema,
  fileChangeSchema,
  fileDiffSchema,
  incompleteSchema,
  reviewPathsSchema,
} from "../../api/review.js";
import { decideChanges, readChangeProgress } from "../../control/review/decide.js";
import { listChanges, readDiff, readPatch } from "../../control/review/read.js";
import { pageQuery, pageSchema, route } from "../route.js";

const PATCH_MEDIA_TYPE = "text/x-diff";

export const reviewRoutes = {
  listChanges: route("GET /v1/executions/{id}/changes", listChanges, {
    summary: "List the files that an execution changed, by change set",
    reply: [200, "All of them, on one page.", pageSchema(fileChangeSchema).extend({ incomplete: incompleteSchema })],
    handle: (list, { params }) => list(params.id),
  }),
  readDiff: route("GET /v1/executions/{id}/diff", readDiff, {
    summary: "Read an execution's changes so far, file by file",
    query: pageQuery.extend({
      path: z.preprocess((path) => (typeof path === "string" ? [path] : path), reviewPathsSchema).optional(),
    }),
    reply: [200, "A page of diffs.", pageSchema(fileDiffSchema).extend({ incomplete: incompleteSchema })],
    handle: (read, { params, query: { path, ...page } }) => read(params.id, { ...page, paths: path }),
  }),
  readPatch: route("GET /v1/executions/{id}/patch", readPatch, {
    summary: "Read the session's work up to this execution as one patch",
    reply: [200, "Bytes for `git apply`, not always UTF-8.", z.string().meta({ format: "binary" }), PATCH_MEDIA_TYPE],
    handle: async (read, { params, c }) =>
      c.body(new Uint8Array(await read(params.id)), 200, { "content-type": PATCH_MEDIA_TYPE }),
  }),
  decideChanges: route("POST /v1/executions/{id}/changes/decision", decideChanges, {
    summary:
      "Keep or discard changes, or undo a discard. One that would destroy a later edit is 409 and changes nothing",
    body: changeDecisionSchema,
    reply: [200, "What was kept or discarded.", changeOutcomeSchema],
    handle: (decide, { params, body, log }) => decide(params.id, body, log),
  }),
  readChangeProgress: route("GET /v1/executions/{id}/changes/progress", readChangeProgress, {
    summary: "See how far a discard or an undo has come",
    reply: [200, "Null while none is changing files.", z.object({ progress: changeProgressSchema.nullable() })],
    handle: async (read, { params }) => ({ progress: (await read(params.id)) ?? null }),
  }),
};
