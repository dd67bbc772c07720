// Which harnesses there are, and which one an agent gets. No engine is loaded here.
import type { OperatorFile } from "../config/operator-file.js";
import { ACP_PROFILES, type AgentDefinition, DEFAULT_HARNESS } from "../domain/agent-definition.js";
import type { Environment } from "../domain/environment.js";
import { type Failure, HoldfastError, toFailure } from "../domain/errors.js";
import { CURSOR_SDK, findNameConflict, type HarnessDeclaration } from "./declaration.js";
import { readPlugin } from "./plugin-package.js";

// Each import is dynamic, so that a worker loads only the engines that its sessions use.
export const BUILT_IN_HARNESSES: readonly HarnessDeclaration[] = [
  {
    id: "deep-agent",
    activity: "ExecuteDeepAgent",
    threadId: "session",
    models: ["anthropic:*", "openai:*"],
    create: async () => (await import("./deep-agent/index.js")).createDeepAgentAdapter(),
  },
  {
    id: "cursor",
    activity: "ExecuteCursor",
    threadId: "engine",
    models: ["cursor:*"],
    needs: CURSOR_SDK,
    create: async () => (await import("./cursor/index.js")).createCursorAdapter(),
  },
  {
    id: "acp",
    activity: "ExecuteAcp",
    threadId: "engine",
    create: async () => (await import("./acp/index.js")).createAcpAdapter(),
  },
];

export interface HarnessCatalog {
  /** The built-in harnesses, then those of the plugins in the order listed. */
  declarations: readonly HarnessDeclaration[];
  /** The plugins that are listed and cannot be used. */
  refused: { plugin: string; error: Failure }[];
}

/** A plugin is taken whole or refused whole, and never keeps another from being taken. */
export async function loadCatalog(home: string, plugins: readonly string[] = []): Promise<HarnessCatalog> {
  let declarations = BUILT_IN_HARNESSES;
  const refused: HarnessCatalog["refused"] = [];
  for (const plugin of new Set(plugins)) {
    try {
      declarations = (await readPlugin(plugin, home)).reduce(addDeclaration, declarations);
    } catch (error) {
      refused.push({ plugin, error: toFailure(error) });
    }
  }
  return { declarations, refused };
}

function addDeclaration(taken: readonly HarnessDeclaration[], next: HarnessDeclaration): readonly HarnessDeclaration[] {
  const conflict = findBuiltInConflict(next) ?? findNameConflict(next, taken);
  if (!conflict) return [...taken, next];
  const message = `The plugin ${next.plugin?.name} is refused, because ${conflict}; remove it from config.yaml, or change its declaration.`;
  throw new HoldfastError("invalid_plugin", message);
}

const providerName = (model: string): string => model.slice(0, model.indexOf(":")).toLowerCase();

function findBuiltInConflict({ id, models = [] }: HarnessDeclaration): string | undefined {
  for (const builtIn of BUILT_IN_HARNESSES) {
    if (builtIn.id === id.toLowerCase()) return `the harness ${builtIn.id} is built in`;
    const reserved = models.find((model) => builtIn.models?.some((own) => providerName(own) === providerName(model)));
    if (reserved) return `the model ${reserved} belongs to the built-in harness ${builtIn.id}`;
  }
  return undefined;
}

function servesModel({ models = [] }: HarnessDeclaration, model: string): boolean {
  const name = model.trim().toLowerCase();
  return models.some((pattern) =>
    pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1).toLowerCase()) : name === pattern.toLowerCase(),
  );
}

/** What a message about a missing harness goes on to say. */
function describeCatalog({ declarations, refused }: HarnessCatalog): string {
  const present = `the harnesses are ${declarations.map(({ id }) => id).join(", ")}`;
  if (refused.length === 0) return present;
  return `${present}, and \`holdfast plugins\` says why ${refused.map(({ plugin }) => plugin).join(", ")} cannot be used`;
}

export function harnessGone(catalog: HarnessCatalog, id: string): HoldfastError {
  const message = `The session runs on the harness ${id}, which is no longer there (${describeCatalog(catalog)}); put its plugin back in config.yaml and restart Holdfast, or start a new session.`;
  return new HoldfastError("harness_gone", message);
}

/** The harnesses without which a worker does not start. */
export function listRequiredHarnesses(
  { required_harnesses: listed = [] }: OperatorFile,
  environment: Environment,
): string[] {
  return [...new Set([...listed, ...(environment.HOLDFAST_REQUIRED_HARNESSES?.match(/[^\s,]+/g) ?? [])])];
}

/** A plugin that could not be read declares nothing, so any refusal may be the cause. */
export function findUnmetRequirement(catalog: HarnessCatalog, id: string): Failure | undefined {
  if (catalog.declarations.some((declared) => declared.id === id)) return undefined;
  const lack = `The harness ${id} is required, and is not there`;
  const causes = catalog.refused.map(({ error }) => error);
  if (causes[0]) return { code: causes[0].code, message: `${lack}. ${causes.map(({ message }) => message).join(" ")}` };
  const message = `${lack} (${describeCatalog(catalog)}); list its plugin in config.yaml.`;
  return { code: "harness_not_installed", message };
}

/**
 * The harness that the agent names, then the session's, then the first harness that serves the model, then the default.
 * Without a catalog, the caller registers harnesses of its own, and any name may be one.
 */
export function chooseHarness(
  catalog: HarnessCatalog | undefined,
  agent: Pick<AgentDefinition, "harness" | "acp" | "model"> & { sessionHarness?: string },
): string {
  const { harness, acp, model, sessionHarness } = agent;
  const id = harness ?? (acp && "acp") ?? sessionHarness;
  if (!catalog) return id ?? DEFAULT_HARNESS;
  const { declarations } = catalog;
  if (id === undefined) return declarations.find((it) => model && servesModel(it, model))?.id ?? DEFAULT_HARNESS;
  if (declarations.some((it) => it.id === id)) return id;
  if (id === sessionHarness) throw harnessGone(catalog, id);
  const remedy = ACP_PROFILES.some((profile) => profile === id)
    ? `write \`harness: acp\` and \`acp: {agent: ${id}}\``
    : "name one of those, or list its plugin in config.yaml and restart Holdfast";
  throw new HoldfastError(
    "unknown_harness",
    `There is no harness named ${id} (${describeCatalog(catalog)}); ${remedy}.`,
  );
}
