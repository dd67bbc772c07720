// What executions use of extensions, and the switch that turns them all off.
import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import { extensionSetSchema, panelSchema, safeModeSchema } from "../../api/extensions.js";
import { checkRole } from "../../control/control.js";
import { findExecution } from "../../control/executions.js";
import { setSafeMode } from "../../extensions/people/acts.js";
import { readPanels, readSafeMode, readSets } from "../../extensions/people/reads.js";
import { type Api, body, idParams, needs, pageSchema, reply } from "./route.js";

export function extensionUseRoutes(api: Api): void {
  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/executions/{id}/extension_sets",
      operationId: "listExtensionSets",
      summary: "List the sets of extension revisions that an execution has used",
      request: { params: idParams },
      responses: { 200: reply("All of them, oldest first.", pageSchema(extensionSetSchema)) },
    }),
    async (c) => {
      const { control, caller } = c.var;
      const { id } = await findExecution(control, caller, c.req.valid("param").id);
      return c.json({ items: await readSets(control.store, id), next_cursor: null }, 200);
    },
  );

  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/executions/{id}/panels",
      operationId: "listPanels",
      summary: "List the panels that extensions add to an execution's session",
      request: { params: idParams },
      responses: { 200: reply("All of them; none in safe mode.", pageSchema(panelSchema)) },
    }),
    async (c) => {
      const { control, caller } = c.var;
      const execution = await findExecution(control, caller, c.req.valid("param").id);
      return c.json({ items: await readPanels(control.store, execution), next_cursor: null }, 200);
    },
  );

  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/safe_mode",
      operationId: "getSafeMode",
      summary: "Say whether the org's extensions are all turned off",
      responses: { 200: reply("The switch.", safeModeSchema) },
    }),
    async (c) => c.json(await readSafeMode(c.var.control.store, c.var.caller.orgId), 200),
  );

  api.openapi(
    createRoute({
      ...needs("approver"),
      method: "put",
      path: "/v1/safe_mode",
      operationId: "setSafeMode",
      summary: "Turn all of the org's extensions off, and wait until their processes are gone. Only an admin ends it",
      request: { body: body(z.strictObject({ on: z.boolean() })) },
      responses: { 200: reply("The switch.", safeModeSchema) },
    }),
    async (c) => {
      const { control, caller } = c.var;
      const { on } = c.req.valid("json");
      if (!on) checkRole(caller, "admin");
      await setSafeMode(control.store, caller, on);
      return c.json(await readSafeMode(control.store, caller.orgId), 200);
    },
  );
}
