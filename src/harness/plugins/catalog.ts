// Which harnesses there are, and which one an agent gets. No engine is loaded here.
import type { OperatorFile } from "../../config/operator-file.js";
import { ACP_PROFILES } from "../../domain/acp-definition.js";
import { type AgentDefinition, DEFAULT_HARNESS } from "../../domain/agent-definition.js";
import type { Environment } from "../../domain/environment.js";
import { type Failure, failureOf, HoldfastError } from "../../domain/errors.js";
import { BUILT_IN_HARNESSES } from "./built-in.js";
import { clashOf, type HarnessDeclaration } from "./declaration.js";
import { readPlugin } from "./package.js";

export interface HarnessCatalog {
  /** The built-in harnesses, then those of the plugins in the order listed. */
  declarations: readonly HarnessDeclaration[];
  /** The plugins that are listed and cannot be used. */
  refused: readonly { plugin: string; error: Failure }[];
}

/** A plugin is taken whole or refused whole, and never keeps another from being taken. */
export async function loadCatalog(home: string, plugins: readonly string[] = []): Promise<HarnessCatalog> {
  let declarations = BUILT_IN_HARNESSES;
  const refused: { plugin: string; error: Failure }[] = [];
  for (const plugin of new Set(plugins)) {
    try {
      declarations = (await readPlugin(plugin, home)).reduce(admit, declarations);
    } catch (error) {
      refused.push({ plugin, error: failureOf(error) });
    }
  }
  return { declarations, refused };
}

function admit(taken: readonly HarnessDeclaration[], next: HarnessDeclaration): readonly HarnessDeclaration[] {
  const fault = claimOnBuiltIn(next) ?? clashOf(next, taken);
  if (!fault) return [...taken, next];
  const message = `The plugin ${next.plugin?.name} is refused, because ${fault}; remove it from config.yaml, or change its declaration.`;
  throw new HoldfastError("invalid_plugin", message);
}

const providerOf = (model: string): string => model.slice(0, model.indexOf(":")).toLowerCase();

function claimOnBuiltIn({ id, models = [] }: HarnessDeclaration): string | undefined {
  for (const builtIn of BUILT_IN_HARNESSES) {
    if (builtIn.id === id.toLowerCase()) return `the harness ${builtIn.id} is built in`;
    const claimed = models.find((model) => builtIn.models?.some((own) => providerOf(own) === providerOf(model)));
    if (claimed) return `the model ${claimed} belongs to the built-in harness ${builtIn.id}`;
  }
  return undefined;
}

function claims({ models = [] }: HarnessDeclaration, model: string): boolean {
  const name = model.trim().toLowerCase();
  return models.some((claim) =>
    claim.endsWith("*") ? name.startsWith(claim.slice(0, -1).toLowerCase()) : name === claim.toLowerCase(),
  );
}

/** What a message about a missing harness goes on to say. */
function whatIsPresent({ declarations, refused }: HarnessCatalog): string {
  const present = `the harnesses are ${declarations.map(({ id }) => id).join(", ")}`;
  if (refused.length === 0) return present;
  return `${present}, and \`holdfast plugins\` says why ${refused.map(({ plugin }) => plugin).join(", ")} cannot be used`;
}

export function harnessGone(catalog: HarnessCatalog, id: string): HoldfastError {
  const message = `The session runs on the harness ${id}, which is no longer there (${whatIsPresent(catalog)}); put its plugin back in config.yaml and restart Holdfast, or start a new session.`;
  return new HoldfastError("harness_gone", message);
}

/** The harnesses without which a worker does not start. */
export function requiredOf({ required_harnesses: listed = [] }: OperatorFile, environment: Environment): string[] {
  return [...new Set([...listed, ...(environment.HOLDFAST_REQUIRED_HARNESSES?.match(/[^\s,]+/g) ?? [])])];
}

/** A plugin that could not be read declares nothing, so any refusal may be the cause. */
export function unmetRequirement(catalog: HarnessCatalog, id: string): Failure | undefined {
  if (catalog.declarations.some((declared) => declared.id === id)) return undefined;
  const lack = `The harness ${id} is required, and is not there`;
  const causes = catalog.refused.map(({ error }) => error);
  if (causes[0]) return { code: causes[0].code, message: `${lack}. ${causes.map(({ message }) => message).join(" ")}` };
  const message = `${lack} (${whatIsPresent(catalog)}); list its plugin in config.yaml.`;
  return { code: "harness_not_installed", message };
}

/**
 * The agent's word, then the session's past, then the first harness that claims the model, then the default.
 * Without a catalog, the caller binds harnesses of its own, and any name may be one.
 */
export function chooseHarness(
  catalog: HarnessCatalog | undefined,
  {
    harness,
    acp,
    model,
    sessionHarness,
  }: Pick<AgentDefinition, "harness" | "acp" | "model"> & { sessionHarness?: string },
): string {
  const id = harness ?? (acp && "acp") ?? sessionHarness;
  if (!catalog) return id ?? DEFAULT_HARNESS;
  const { declarations } = catalog;
  if (id === undefined) return declarations.find((it) => model && claims(it, model))?.id ?? DEFAULT_HARNESS;
  if (declarations.some((it) => it.id === id)) return id;
  if (id === sessionHarness) throw harnessGone(catalog, id);
  const remedy = ACP_PROFILES.some((profile) => profile === id)
    ? `write \`harness: acp\` and \`acp: {agent: ${id}}\``
    : "name one of those, or list its plugin in config.yaml and restart Holdfast";
  throw new HoldfastError("unknown_harness", `There is no harness named ${id} (${whatIsPresent(catalog)}); ${remedy}.`);
}
