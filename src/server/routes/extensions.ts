import { z } from "zod";
import { extensionIdSchema, revisionSchema } from "../../api/extension-manifest.js";
import {
  extensionSchema,
  extensionSetSchema,
  extensionSourceSchema,
  panelSchema,
  promotionSchema,
  safeModeSchema,
} from "../../api/extensions.js";
import {
  deleteExtension,
  listExtensions,
  listPanels,
  promoteExtension,
  readExtensionSets,
  readExtensionSource,
  readSafeMode,
  rollBackExtension,
  setSafeMode,
  startExtension,
  stopExtension,
} from "../../control/extensions.js";
import { idText, pageQuery, pageSchema, route } from "../route.js";

const ownerText = idText.describe("A session's id, or an agent's with its `agt_`.");
const params = z.object({ owner: ownerText, id: extensionIdSchema });

const switchRoute = (verb: string, change: typeof stopExtension, summary: string) =>
  route(`POST /v1/extensions/{owner}/{id}/${verb}`, change, {
    summary,
    params,
    reply: [200, "The extension.", extensionSchema],
    handle: (call, { params }) => call(params),
  });

export const extensionRoutes = {
  listExtensions: route("GET /v1/extensions", listExtensions, {
    summary: "List the extensions of sessions and agents",
    query: pageQuery.extend({ owner_id: ownerText.optional() }),
    reply: [200, "A page of extensions, by owner.", pageSchema(extensionSchema)],
    handle: (list, { query }) => list(query),
  }),
  getExtensionSource: route("GET /v1/extensions/{owner}/{id}/revisions/{revision}", readExtensionSource, {
    summary: "Read the manifest and files of a revision",
    params: params.extend({ revision: revisionSchema }),
    reply: [200, "The revision.", extensionSourceSchema],
    handle: (read, { params }) => read(params, params.revision),
  }),
  stopExtension: switchRoute(
    "stop",
    stopExtension,
    "Turn an extension off, in open executions too, and wait until its processes are gone",
  ),
  startExtension: switchRoute("start", startExtension, "Turn a stopped extension on again"),
  rollbackExtension: route("POST /v1/extensions/{owner}/{id}/rollback", rollBackExtension, {
    summary: "Go back to the previous revision and configuration, from the next execution on",
    params,
    query: z.object({ to: idText.optional().describe("409 unless this is the previous revision.") }),
    reply: [200, "The extension.", extensionSchema],
    handle: (rollBack, { params, query }) => rollBack(params, query.to),
  }),
  deleteExtension: route("DELETE /v1/extensions/{owner}/{id}", deleteExtension, {
    summary: "Stop an extension and remove it",
    params,
    reply: [204, "It is gone, and so are its processes."],
    handle: (remove, { params }) => remove(params),
  }),
  promoteExtension: route("POST /v1/extensions/{owner}/{id}/promote", promoteExtension, {
    summary: "Give a stored agent a copy of an extension's active revision",
    params,
    body: promotionSchema,
    reply: [200, "The agent's extension.", extensionSchema],
    handle: (promote, { params, body }) => promote(params, body),
  }),
  listExtensionSets: route("GET /v1/executions/{id}/extension_sets", readExtensionSets, {
    summary: "List the sets of extension revisions that an execution has used",
    reply: [200, "All of them, oldest first.", pageSchema(extensionSetSchema)],
    handle: async (list, { params }) => ({ items: await list(params.id), next_cursor: null }),
  }),
  listPanels: route("GET /v1/executions/{id}/panels", listPanels, {
    summary: "List the panels that extensions add to an execution's session",
    reply: [200, "All of them; none in safe mode.", pageSchema(panelSchema)],
    handle: async (list, { params }) => ({ items: await list(params.id), next_cursor: null }),
  }),
  getSafeMode: route("GET /v1/safe_mode", readSafeMode, {
    summary: "Say whether the org's extensions are all turned off",
    reply: [200, "The switch.", safeModeSchema],
    handle: (read) => read(),
  }),
  setSafeMode: route("PUT /v1/safe_mode", setSafeMode, {
    summary: "Turn all of the org's extensions off, and wait until their processes are gone. Only an admin ends it",
    body: z.strictObject({ on: z.boolean() }),
    reply: [200, "The switch.", safeModeSchema],
    handle: (set, { body }) => set(body.on),
  }),
};
