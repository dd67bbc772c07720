import { createRoute } from "@hono/zod-openapi";
import { deleteSession } from "../../control/deletion/delete-session.js";
import { type Api, idParams, needs } from "./route.js";

export function sessionRoutes(api: Api): void {
  api.openapi(
    createRoute({
      // It takes the session's decisions out of the audit trail.
      ...needs("admin"),
      method: "delete",
      path: "/v1/sessions/{id}",
      operationId: "deleteSession",
      summary: "Delete a session that has no open execution, with all that Holdfast keeps of it",
      request: { params: idParams },
      responses: { 204: { description: "Its records are gone. Each host removes its own files." } },
    }),
    async (c) => {
      const { control, caller, services, log } = c.var;
      log.info({ session_id: await deleteSession(control.store, caller, c.req.valid("param").id) }, "session.deleted");
      await services.clearDeleted();
      return c.body(null, 204);
    },
  );
}
