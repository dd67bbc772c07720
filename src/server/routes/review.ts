import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import {
  changeDecisionSchema,
  changeOutcomeSchema,
  fileChangeSchema,
  fileDiffSchema,
  incompleteSchema,
  reviewPathsSchema,
} from "../../api/review.js";
import { checkOwnWork } from "../../control/access.js";
import { findExecution } from "../../control/executions.js";
import { decideChanges, listChanges, readDiff, sessionPatch } from "../../control/review/index.js";
import { type Api, body, idParams, needs, pageQuery, pageSchema, reply } from "./route.js";

const PATCH_MEDIA_TYPE = "text/x-diff";

export function reviewRoutes(api: Api): void {
  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/executions/{id}/changes",
      operationId: "listChanges",
      summary: "List the files that an execution changed, by change set",
      request: { params: idParams },
      responses: {
        200: reply("All of them, on one page.", pageSchema(fileChangeSchema).extend({ incomplete: incompleteSchema })),
      },
    }),
    async (c) => c.json(await listChanges(c.var.control, c.var.caller, c.req.valid("param").id), 200),
  );

  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/executions/{id}/diff",
      operationId: "readDiff",
      summary: "Read an execution's changes so far, file by file",
      request: {
        params: idParams,
        query: pageQuery.extend({
          path: z.preprocess((path) => (typeof path === "string" ? [path] : path), reviewPathsSchema).optional(),
        }),
      },
      responses: {
        200: reply("A page of diffs.", pageSchema(fileDiffSchema).extend({ incomplete: incompleteSchema })),
      },
    }),
    async (c) => {
      const { path: paths, ...page } = c.req.valid("query");
      return c.json(await readDiff(c.var.control, c.var.caller, c.req.valid("param").id, { ...page, paths }), 200);
    },
  );

  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/executions/{id}/patch",
      operationId: "readPatch",
      summary: "Read the session's work up to this execution as one patch",
      request: { params: idParams },
      responses: {
        200: {
          description: "Bytes for `git apply`, not always UTF-8.",
          content: { [PATCH_MEDIA_TYPE]: { schema: { type: "string", format: "binary" } } },
        },
      },
    }),
    async (c) => {
      const patch = await sessionPatch(c.var.control, c.var.caller, c.req.valid("param").id);
      return c.body(new Uint8Array(patch), 200, { "content-type": PATCH_MEDIA_TYPE });
    },
  );

  api.openapi(
    createRoute({
      ...needs("submitter"),
      method: "post",
      path: "/v1/executions/{id}/changes/decision",
      operationId: "decideChanges",
      summary:
        "Keep or discard changes, or undo a discard. One that would destroy a later edit is 409 and changes nothing",
      request: { params: idParams, body: body(changeDecisionSchema) },
      responses: { 200: reply("What was kept or discarded.", changeOutcomeSchema) },
    }),
    async (c) => {
      const { control, caller, log } = c.var;
      const { id, sessionId, submitter } = await findExecution(control, caller, c.req.valid("param").id);
      checkOwnWork(caller, [submitter], "approver");
      const outcome = await decideChanges(control, caller, id, c.req.valid("json"));
      log.info({ execution_id: id, session_id: sessionId, action: outcome.action }, "changes.decided");
      return c.json(outcome, 200);
    },
  );
}
