// Reads a plugin's declarations from its package.json. None of its code runs until a harness is first used.
import { existsSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { z } from "zod";
import { listPackageDirectories } from "../config/dist.js";
import { checkSafeToLoad } from "../config/shield.js";
import { openUserFile } from "../config/user-file.js";
import { type Failure, HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { shellQuote } from "../domain/text.js";
import { activityNameSchema, type HarnessDeclaration, harnessIdSchema } from "./declaration.js";

/** Rises only with a change to the port that an existing adapter could not live with. */
const HARNESS_API = 1;

const harnessSchema = z.strictObject({
  id: harnessIdSchema,
  activity: activityNameSchema,
  thread_id: z.enum(["session", "engine"]),
  module: z.string().regex(/^\.\/(?!(.*\/)?\.\.(\/|$))[^\0]{1,1000}$/, "Use a path in the package, like ./adapter.js"),
  models: z
    .array(z.string().regex(/^[\w-]{1,64}:([^\s*]{1,130}\*?|\*)$/, "Use provider:name, or provider:start* for many"))
    .max(LIMITS.plugins.models)
    .optional(),
});

const packageSchema = z.object({
  name: z.string().min(1).max(214),
  version: z.string().max(256).default("0.0.0"),
  holdfast: z.object({ api: z.int() }).optional(),
});

const declarationsSchema = z.object({
  holdfast: z.strictObject({ api: z.int(), harnesses: z.array(harnessSchema).min(1).max(LIMITS.plugins.harnesses) }),
});

const isPackageDirectory = (directory: string): boolean => existsSync(join(directory, "package.json"));

/** Why a harness cannot run for want of an optional package, or of a Node that can run it, if that is so. */
export function findMissingDependency(
  { id, needs }: HarnessDeclaration,
  node = process.versions.node,
): Failure | undefined {
  if (!needs) return undefined;
  if (needs.node && node.localeCompare(needs.node, "en", { numeric: true }) < 0) {
    const message = `The harness ${id} needs Node ${needs.node} or later, and this is ${node}; run Holdfast on a newer Node.`;
    return { code: "unsupported_platform", message };
  }
  if (listPackageDirectories(needs.name).some(isPackageDirectory)) return undefined;
  const message = `The harness ${id} needs ${needs.name}; run \`npm install ${needs.name}@${needs.version}\` where Holdfast is installed, with -g if it is global.`;
  return { code: "harness_not_installed", message };
}

/** A name is looked for in the home's `plugins` and then beside Holdfast. A path starts from the home. */
function findPluginDirectory(listed: string, home: string): string {
  if (listed.startsWith(".") || isAbsolute(listed)) {
    const directory = resolve(home, listed);
    if (isPackageDirectory(directory)) return directory;
    const message = `The plugin ${listed} has no package.json in ${directory}; correct its path in config.yaml.`;
    throw new HoldfastError("harness_not_installed", message);
  }
  const prefix = join(home, "plugins");
  const found = [join(prefix, "node_modules", listed), ...listPackageDirectories(listed)].find(isPackageDirectory);
  if (found) return found;
  const message = `The plugin ${listed} is not installed; run \`npm install --prefix ${shellQuote(prefix)} ${listed}\`.`;
  throw new HoldfastError("harness_not_installed", message);
}

/** Imports a module and calls its default export, which makes an adapter. */
export async function createFromModule(url: string): Promise<unknown> {
  const { default: exported } = await import(url);
  // CommonJS that was compiled from an ES module has its default one level down.
  const create: unknown = exported?.default ?? exported;
  if (typeof create === "function") return create();
  throw new HoldfastError(
    "invalid_plugin",
    `${url} must have, as its default export, a function that makes an adapter.`,
  );
}

export async function readPlugin(listed: string, home: string): Promise<HarnessDeclaration[]> {
  const directory = findPluginDirectory(listed, home);
  const file = await openUserFile(join(directory, "package.json"), "invalid_plugin");
  const { name, version, holdfast } = file.parse(packageSchema, file.value);
  if (!holdfast) {
    const message = `${name} is not a Holdfast plugin, since its package.json has no "holdfast" key; check the name in config.yaml.`;
    throw new HoldfastError("invalid_plugin", message);
  }
  // Before the rest, which another version may spell differently.
  if (holdfast.api !== HARNESS_API) {
    const message = `${name} ${version} is written for harness API ${holdfast.api}, and this Holdfast has API ${HARNESS_API}; upgrade ${holdfast.api > HARNESS_API ? "Holdfast" : "the plugin"}.`;
    throw new HoldfastError("plugin_incompatible", message);
  }
  const { harnesses } = file.parse(declarationsSchema, file.value).holdfast;
  return harnesses.map(({ id, activity, thread_id: threadId, module, models }, index) => {
    const path = join(directory, module);
    if (!existsSync(path)) {
      const message = `The package holds no ${module}; build it, or add it to "files"`;
      throw file.errorAt({ path: ["holdfast", "harnesses", index, "module"], message });
    }
    checkSafeToLoad(path);
    const create = () => createFromModule(pathToFileURL(path).href);
    return { id, activity, threadId, models, plugin: { name, version }, create };
  });
}
