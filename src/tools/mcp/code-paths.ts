// Which part of the workspace a stdio server can load code from. Whatever is not understood counts as all of it.
import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { isWithin, withAncestors } from "../../domain/paths.js";
import { isFile, tryOrUndefined } from "../../os/files.js";
import type { ServerLaunch } from "./variables.js";

const MAX_SCRIPT_BYTES = 1024 * 1024;
const MAX_FOLLOWED_SCRIPTS = 200;

/** A program that is the server itself, and not something that finds one to run. */
const SERVER_NAME = /mcp|server/i;
const INTERPRETER = /^(?:node|nodejs|python[\d.]*)$/;
const SCRIPT = /\.(?:[cm]?[jt]s|py)$/;
/** A file of these kinds names no other file to load. */
const DATA_FILE = /\.(?:db|sqlite3?|duckdb|csv|jsonl|log|md|txt)$/i;
const NAMES_CODE = /plugin|extension|module|script|conf|settings/i;
const LOADER_VARIABLE =
  /^(?:NODE_OPTIONS|NODE_PATH|PYTHON(?:PATH|HOME|USERBASE)|BASH_ENV|(?:DY)?LD_\w+|RUBY(?:LIB|OPT)|PERL5(?:LIB|OPT)|CLASSPATH|JAVA_TOOL_OPTIONS)$/;
/** Version managers read these to choose the program behind a name. */
const VERSION_FILES = [".tool-versions", ".python-version", ".node-version", ".nvmrc", "mise.toml", ".mise.toml"];

/** Absolute paths of files and directories, which need not exist. */
export function findCodePaths(launch: ServerLaunch, workspaceDir: string): string[] {
  const { argv, cwd, env } = launch;
  const [command = "", ...args] = argv;
  const isInside = (path: string): boolean => [path, realPath(path)].some((each) => isWithin(workspaceDir, each));
  const everything = [workspaceDir];

  const searchPath = (env.PATH ?? "").split(delimiter).map((directory) => resolve(cwd, directory));
  const candidates = command.includes("/") ? [resolve(cwd, command)] : searchPath.map((dir) => join(dir, command));
  const program = candidates.find(isFile);
  if (program && isInside(program)) return everything;

  for (const [name, value] of Object.entries(env)) {
    if (!LOADER_VARIABLE.test(name) || value === "") continue;
    // An empty entry of a list, like the bare name of a module, is looked up from the server's directory.
    const entries = value.split(/:|\s+|=/).filter((word) => !/^(?:-|\d+$)/.test(word));
    if (entries.some((entry) => isInside(resolve(cwd, entry.replace(/["']/g, ""))))) return everything;
  }

  const launcher = readLauncher(basename(command), program, args, realPath(cwd));
  if (!launcher && (isInside(cwd) || args.some((word) => word.includes(workspaceDir)))) return everything;
  const scripts = launcher?.scripts ?? [];
  if (importsWorkspace(scripts, cwd, isInside)) return everything;

  const named = [...args, ...Object.entries(launch.ownEnv).map(([name, value]) => `${name}=${value}`)];
  for (const [index, word] of named.entries()) {
    const path = resolve(cwd, word.replace(/^[\w-]+=/, "").replace(/^file:(?:\/\/)?/, ""));
    if (!isInside(path) || DATA_FILE.test(path)) continue;
    const option = named[index - 1]?.startsWith("-") ? named[index - 1] : "";
    // A server that is given a directory or a JSON file reads it as data, unless its name says otherwise.
    const mayBeCode = !launcher || NAMES_CODE.test(`${option} ${word.replaceAll(workspaceDir, "")}`);
    if (mayBeCode ? existsSync(path) : isFile(path) && !path.endsWith(".json")) return everything;
  }

  const versionFiles = withAncestors(realPath(cwd)).flatMap((dir) => VERSION_FILES.map((name) => join(dir, name)));
  const paths = [...searchPath, ...(command.includes("/") ? [] : versionFiles), ...(launcher?.reads ?? [])];
  // A link outside may lead in, and one inside may be pointed elsewhere.
  return [...new Set(paths.flatMap((path) => [path, realPath(path)]))].filter((path) => isWithin(workspaceDir, path));
}

interface Launcher {
  /** What it runs, where that is a file. */
  scripts: string[];
  /** What else decides which code runs. */
  reads: string[];
}

const launcherFor = (...scripts: string[]): Launcher => ({ scripts, reads: [] });

/** Undefined for a program that may run whatever it finds in its directory, as `make`, `uv run` and `sh -c` do. */
function readLauncher(name: string, program: string | undefined, args: string[], cwd: string): Launcher | undefined {
  if (!program) return launcherFor();
  if (INTERPRETER.test(name)) {
    const [first = "", second = ""] = args.slice(args.findIndex((word) => !/^(?:-[uBIO]|--no-warnings)$/.test(word)));
    if (first === "-m" && name.startsWith("python")) return readPythonModule(second, cwd);
    return first.startsWith("-") ? undefined : launcherFor(resolve(cwd, first));
  }
  if (name === "npx") return readNpx(args, cwd);
  if (name === "uvx") {
    const [tool = ""] = args;
    // Its options can name a project to build.
    return /^\w[\w.@=-]*$/.test(tool) && SERVER_NAME.test(tool) ? launcherFor() : undefined;
  }
  if (name === "docker" || name === "podman") {
    const mounts = args.some((word) => /^(?:-[a-z]*v|--volume|--mount|--env-file|--rootfs)/.test(word));
    return args[0] === "run" && !mounts ? launcherFor() : undefined;
  }
  const isShellScript = /^#!.*\b(?:ba|da|z)?sh\b/.test(readScript(program));
  return (SERVER_NAME.test(name) || SCRIPT.test(name)) && !isShellScript ? launcherFor(program) : undefined;
}

/** npx prefers the project's own copy of a package, and puts the project's programs first on the PATH. */
function readNpx(args: string[], cwd: string): Launcher | undefined {
  const spec = args.find((word) => !/^(?:-y|--yes|-q|--quiet|--offline|--prefer-\w+)$/.test(word)) ?? "";
  const name = /^((?:@[\w.-]+\/)?\w[\w.-]*)(?:@[\w.^~-]+)?$/.exec(spec)?.[1];
  // `npx tsx` and `npx nx` run the project's code, and so does a package that the project itself is.
  if (!name || !SERVER_NAME.test(name)) return undefined;
  const directories = withAncestors(cwd);
  if (directories.some((dir) => providesProgram(join(dir, "package.json"), name))) return undefined;
  const copies = directories.flatMap((dir) => [name, `.bin/${name}`].map((each) => join(dir, "node_modules", each)));
  const installed = copies.filter((path) => existsSync(path));
  const names = ["package.json", ".npmrc", installed.length > 0 ? "node_modules" : "node_modules/.bin"];
  return {
    // A package that is linked in from the project's sources can import any of them.
    scripts: installed.map(realPath).filter((path) => !path.includes("/node_modules/")),
    reads: directories.flatMap((dir) => names.map((each) => join(dir, each))),
  };
}

function providesProgram(manifest: string, name: string): boolean {
  const own = tryOrUndefined(() => JSON.parse(readScript(manifest).trim()));
  return own?.name === name || own?.bin?.[name] !== undefined;
}

/** `python -m` looks in its directory first, for the module and for everything that the module imports. */
function readPythonModule(module: string, cwd: string): Launcher | undefined {
  const [top = ""] = module.split(".");
  if (!SERVER_NAME.test(top) || !existsSync(cwd)) return undefined;
  if ([top, `${top}.py`].some((name) => existsSync(join(cwd, name)))) return undefined;
  const importable = readdirSync(cwd).filter(
    (name) =>
      /\.(?:pyc?|so)$|^__pycache__$|\.(?:dist|egg)-info$/.test(name) ||
      ["py", "pyc"].some((ending) => existsSync(join(cwd, name, `__init__.${ending}`))),
  );
  return { scripts: [], reads: importable.map((name) => join(cwd, name)) };
}

/** Whether a script lies in the workspace or, through the files that it imports by path, names a file there. */
function importsWorkspace(scripts: string[], cwd: string, isInside: (path: string) => boolean): boolean {
  const seen = new Set(scripts);
  for (const script of seen) {
    if (isInside(script)) return true;
    if (seen.size > MAX_FOLLOWED_SCRIPTS) continue;
    const text = readScript(script);
    if (/\b(?:import|require)\s*\([^;\n]{0,100}process\.cwd\(\)/.test(text) && isInside(cwd)) return true;
    for (const [, literal = ""] of text.matchAll(/["'`](?:file:\/\/)?(\.{0,2}\/[^"'`\n]{1,1000})["'`]/g)) {
      const path = resolve(dirname(realPath(script)), literal);
      if (isInside(path)) return true;
      const found = [path, `${path}.js`, join(path, "index.js")].find((each) => SCRIPT.test(each) && isFile(each));
      if (found) seen.add(found);
    }
  }
  return false;
}

const readScript = (path: string): string =>
  tryOrUndefined(() => (isFile(path) && statSync(path).size <= MAX_SCRIPT_BYTES ? readFileSync(path, "utf8") : "")) ??
  "";

const realPath = (path: string): string =>
  (existsSync(path) && tryOrUndefined(() => realpathSync.native(path))) || path;
