import type { Page } from "../api/executions.js";
import type { Extension, ExtensionSet, ExtensionSource, Panel, Promotion, SafeMode } from "../api/extensions.js";
import type { Transport } from "./transport.js";

type ExtensionAddress = Pick<Extension, "owner_id" | "id">;

export function extensionsOn(transport: Transport, v1: (parts: TemplateStringsArray, ...ids: string[]) => string) {
  const pathOf = ({ owner_id, id }: ExtensionAddress): string => v1`extensions/${owner_id}/${id}`;
  const act = (verb: string) => async (extension: ExtensionAddress) =>
    transport.json<Extension>("POST", `${pathOf(extension)}/${verb}`);

  return {
    list: (query?: { owner_id?: string; cursor?: string | null; limit?: number }) =>
      transport.json<Page<Extension>>("GET", "/v1/extensions", { query }),
    source: async ({ owner_id, id }: ExtensionAddress, revision: string) =>
      transport.json<ExtensionSource>("GET", v1`extensions/${owner_id}/${id}/revisions/${revision}`),
    /** Resolves once its processes are gone. */
    stop: act("stop"),
    start: act("start"),
    rollback: act("rollback"),
    delete: async (extension: ExtensionAddress) => void (await transport.open("DELETE", pathOf(extension))),
    promote: async (extension: ExtensionAddress, body: Promotion) =>
      transport.json<Extension>("POST", `${pathOf(extension)}/promote`, { body }),
    /** The sets of revisions that an execution has used, oldest first. */
    sets: async (executionId: string) =>
      transport.json<Page<ExtensionSet>>("GET", v1`executions/${executionId}/extension_sets`),
    panels: async (executionId: string) => transport.json<Page<Panel>>("GET", v1`executions/${executionId}/panels`),
    safeMode: () => transport.json<SafeMode>("GET", "/v1/safe_mode"),
    setSafeMode: (on: boolean) => transport.json<SafeMode>("PUT", "/v1/safe_mode", { body: { on } }),
  };
}
