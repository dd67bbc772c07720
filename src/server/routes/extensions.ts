import { createRoute } from "@hono/zod-openapi";
import { z } from "zod";
import type { Role } from "../../api/access.js";
import { extensionIdSchema, revisionSchema } from "../../api/extension-manifest.js";
import { extensionSchema, extensionSourceSchema, promotionSchema } from "../../api/extensions.js";
import { checkOwnSession } from "../../control/access.js";
import { chooseAgent } from "../../control/agents.js";
import { checkRole } from "../../control/control.js";
import { pageOf, parseCursor } from "../../control/paging.js";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import {
  type Act,
  deleteExtension,
  promoteExtension,
  rollBackExtension,
  startExtension,
  stopExtension,
} from "../../extensions/people/acts.js";
import { listExtensions, readExtension, readSource } from "../../extensions/people/reads.js";
import { resolveId } from "../../store/lookup.js";
import type { ApiEnv } from "../http/context.js";
import { type Api, body, idText, needs, pageQuery, pageSchema, reply } from "./route.js";

type Asker = Pick<ApiEnv["Variables"], "control" | "caller">;

const ownerText = idText.describe("A session's id, or an agent's with its `agt_`.");
const params = z.object({ owner: ownerText, id: extensionIdSchema });
const PATH = "/v1/extensions/{owner}/{id}";

const isAgent = (owner: string): boolean => /^agt_/i.test(owner);

const resolveOwner = ({ control, caller }: Asker, owner: string): Promise<string> =>
  resolveId(control.store, isAgent(owner) ? "agents" : "sessions", caller.orgId, owner);

async function actOf(asker: Asker, { owner, id }: z.infer<typeof params>): Promise<Act> {
  const address = { ownerId: await resolveOwner(asker, owner), extensionId: id };
  return { store: asker.control.store, actor: asker.caller, address };
}

/** An agent's extension reaches every session of that agent, so it takes `forAgent`. */
async function checkMayChange({ control, caller }: Asker, { address }: Act, forAgent: Role): Promise<void> {
  if (isAgent(address.ownerId)) checkRole(caller, forAgent);
  else if (caller.role === "submitter") await checkOwnSession(control, caller, address.ownerId);
}

const SWITCHES = [
  {
    verb: "stop",
    role: "submitter",
    forAgent: "approver",
    perform: stopExtension,
    summary: "Turn an extension off, in open executions too, and wait until its processes are gone",
  },
  {
    verb: "start",
    role: "approver",
    forAgent: "admin",
    perform: startExtension,
    summary: "Turn a stopped extension on again",
  },
  {
    verb: "rollback",
    role: "approver",
    forAgent: "admin",
    perform: rollBackExtension,
    summary: "Go back to the previous revision and configuration, from the next execution on",
  },
] as const;

export function extensionRoutes(api: Api): void {
  readingRoutes(api);

  for (const { verb, role, forAgent, perform, summary } of SWITCHES) {
    api.openapi(
      createRoute({
        ...needs(role),
        method: "post",
        path: `${PATH}/${verb}`,
        operationId: `${verb}Extension`,
        summary,
        request: { params },
        responses: { 200: reply("The extension.", extensionSchema) },
      }),
      async (c) => {
        const act = await actOf(c.var, c.req.valid("param"));
        await checkMayChange(c.var, act, forAgent);
        await perform(act);
        return c.json(await readExtension(act.store, act.address), 200);
      },
    );
  }

  api.openapi(
    createRoute({
      ...needs("submitter"),
      method: "delete",
      path: PATH,
      operationId: "deleteExtension",
      summary: "Stop an extension and remove it",
      request: { params },
      responses: { 204: { description: "It is gone, and so are its processes." } },
    }),
    async (c) => {
      const act = await actOf(c.var, c.req.valid("param"));
      await checkMayChange(c.var, act, "admin");
      await deleteExtension(act);
      return c.body(null, 204);
    },
  );

  api.openapi(
    createRoute({
      ...needs("admin"),
      method: "post",
      path: `${PATH}/promote`,
      operationId: "promoteExtension",
      summary: "Give a stored agent a copy of an extension's active revision",
      request: { params, body: body(promotionSchema) },
      responses: { 200: reply("The agent's extension.", extensionSchema) },
    }),
    async (c) => {
      const { agent, revision } = c.req.valid("json");
      const act = await actOf(c.var, c.req.valid("param"));
      const { agentId, definition } = await chooseAgent(act.store, act.actor.orgId, agent);
      if (!agentId || !definition.extensions) {
        throw new HoldfastError("conflict", "That agent does not use extensions; set `extensions: true` in it first.");
      }
      await promoteExtension(act, { agentId, revision });
      return c.json(await readExtension(act.store, { ...act.address, ownerId: agentId }), 200);
    },
  );
}

function readingRoutes(api: Api): void {
  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: "/v1/extensions",
      operationId: "listExtensions",
      summary: "List the extensions of sessions and agents",
      request: { query: pageQuery.extend({ owner_id: ownerText.optional() }) },
      responses: { 200: reply("A page of extensions, by owner.", pageSchema(extensionSchema)) },
    }),
    async (c) => {
      const { owner_id, cursor, limit = LIMITS.api.defaultPageItems } = c.req.valid("query");
      const found = await listExtensions(c.var.control.store, {
        orgId: c.var.caller.orgId,
        ownerId: owner_id && (await resolveOwner(c.var, owner_id)),
        after: cursor ? parseCursor(cursor, /^\w+ [\w.-]+$/) : [],
        limit: limit + 1,
      });
      return c.json(pageOf(found, limit, { keyOf: (one) => [one.owner_id, one.id], itemOf: (one) => one }), 200);
    },
  );

  api.openapi(
    createRoute({
      ...needs("viewer"),
      method: "get",
      path: `${PATH}/revisions/{revision}`,
      operationId: "getExtensionSource",
      summary: "Read the manifest and files of a revision",
      request: { params: params.extend({ revision: revisionSchema }) },
      responses: { 200: reply("The revision.", extensionSourceSchema) },
    }),
    async (c) => {
      const { revision, ...named } = c.req.valid("param");
      const { store, address } = await actOf(c.var, named);
      return c.json(await readSource(store, address, revision), 200);
    },
  );
}
