import { type Manifest, listToolNames as toolNamesOf } from "../api/extension-manifest.js";
import { computeDigest as digestOf } from "../domain/ids.js";
import { LIMITS } from "../domain/limits.js";
import { firstChars as headOf } from "../domain/text.js";
import { BUILT_IN_TOOLS, ENGINE_TOOL_NAMES } from "../tools/built-in.js";
import { fault } from "./fault.js";
import { checkSchema } from "./input-schema.js";

export const ENTRY_FILE = "index.js";

const PATH = new RegExp(String.raw`^(?=.{1,${LIMITS.extensions.pathChars}}$)(?:[\w-][\w.-]*\/)*[\w-][\w.-]*\.\w+$`);

/** Holdfast's tools, whether or not a turn has them, and those that live in an engine. */
const RESERVED_NAMES = new Set([
  ...BUILT_IN_TOOLS.map(({ name }) => name),
  ...ENGINE_TOOL_NAMES,
  ...["define_extension", "test_extension", "manage_extension", "invoke_tool"],
]);

/** The whole content of a revision. */
export interface Package {
  manifest: Manifest;
  files: Record<string, string>;
}

export const revisionOf = ({ manifest, files }: Package): string => digestOf({ manifest, files });

export const testFilesOf = ({ files }: Package): string[] =>
  Object.keys(files)
    .filter((path) => /(^|[./])test\.js$/.test(path))
    .sort();

/** Throws, with what to correct, unless the package can be stored and unpacked. */
export function checkPackage(content: Package): void {
  const { manifest, files } = content;
  const bytes = Buffer.byteLength(JSON.stringify(content));
  if (bytes > LIMITS.extensions.packageBytes) {
    throw fault(`The package has ${bytes} bytes and the limit is ${LIMITS.extensions.packageBytes}; make it smaller.`);
  }
  checkFiles(files);
  checkTools(manifest);
  const { tools = [], panels = [], config_schema } = manifest;
  if (tools.length + panels.length === 0) throw fault("The manifest has no tools and no panels; declare one.");
  if (config_schema) checkSchema(config_schema, "config_schema");
  for (const path of [...(tools.length > 0 ? [ENTRY_FILE] : []), ...panels.map(({ file }) => file)]) {
    if (!Object.hasOwn(files, path))
      throw fault(`The manifest needs the file ${JSON.stringify(path)}; add it to files.`);
  }
}

function checkFiles(files: Package["files"]): void {
  const paths = Object.keys(files);
  if (paths.length > LIMITS.extensions.packageFiles)
    throw fault(`A package can have ${LIMITS.extensions.packageFiles} files; merge some.`);
  const folded = paths.map((path) => path.toLowerCase());
  for (const [index, [path, text]] of Object.entries(files).entries()) {
    const quoted = JSON.stringify(headOf(path, 220));
    if (!PATH.test(path)) {
      throw fault(`${quoted} is not a path inside the package; use a relative one with an ending, like lib/parse.js.`);
    }
    const own = path.toLowerCase();
    if (folded.some((other, at) => at !== index && (other === own || other.startsWith(`${own}/`)))) {
      throw fault(`${quoted} clashes with another path of the package, letter case aside; rename it.`);
    }
    // It would reach the disk as something other than what was shown.
    if (/\p{Surrogate}/u.test(text)) throw fault(`${quoted} holds half of a surrogate pair; write it as an escape.`);
  }
}

function checkTools(manifest: Manifest): void {
  const names = toolNamesOf(manifest);
  for (const [index, { name, input_schema }] of (manifest.tools ?? []).entries()) {
    if (RESERVED_NAMES.has(name) || name.startsWith("mcp__")) {
      throw fault(`The name ${name} belongs to a built-in tool; choose another.`);
    }
    if (names.indexOf(name) !== index) throw fault(`The tool ${name} is declared twice; remove one.`);
    if (input_schema) checkSchema(input_schema, `The input_schema of ${name}`);
  }
}
