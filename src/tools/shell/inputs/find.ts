// Finds what a command would run: its programs, the scripts that they start, and git's hooks and configuration.
// A snapshot has none of these where they are ignored or lie outside the workspace.

import { existsSync, lstatSync, readlinkSync, realpathSync } from "node:fs";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { z } from "zod";
import { errorMessage } from "../../../domain/errors.js";
import { LIMITS } from "../../../domain/limits.js";
import { isWithin, pathWithin, withAncestors } from "../../../domain/paths.js";
import { isFile, readFileStart, tryOrUndefined } from "../../../os/files.js";
import { SYSTEM_PATH } from "../../../os/programs.js";
import { decodeText } from "../../../os/text.js";
import type { Command } from "../../../policy/bash/command.js";
import { parseScript } from "../../../policy/bash/script.js";
import { isOption, programName } from "../../../policy/bash/word.js";
import { workingDirectories } from "../../../policy/inspect/files.js";
import { findTempDirectory } from "../../files/locate.js";
import type { ToolScope } from "../../tool.js";
import { GitInputs } from "./git.js";
import { Inputs, type ScriptContext } from "./inputs.js";

const SHELL = /^(?:(?:ba|da|z|k)?sh|source|\.)$/;
const INTERPRETER = /^(?:node|deno|bun|tsx|ts-node|python[\d.]*|ruby|perl|php|java)$/;
const CODE_FILE = /\.(?:[cm]?[jt]sx?|py|rb|pl|php|jar|sh)$/;
const SCRIPT_RUNNER = /^(?:npm|pnpm|yarn|bun|npm-run-all|run-[sp])$/;
const INSTALL_SCRIPTS = ["install", "prepare"];
const SCRIPT_ALIASES = new Map([
  ["t", ["test"]],
  ["i", INSTALL_SCRIPTS],
  ["ci", INSTALL_SCRIPTS],
  ["install", INSTALL_SCRIPTS],
  ["publish", ["publish", "prepublishOnly", "pack", "prepare"]],
]);
const manifestSchema = z.object({ scripts: z.record(z.string(), z.string()) });

/** Never throws: what could not be followed is named in `gap`. */
export async function findInputs(
  command: string,
  scope: Pick<ToolScope, "workspaceDir" | "environment"> | ToolScope,
): Promise<Inputs> {
  const { workspaceDir, environment } = scope;
  const temp = "agent" in scope ? findTempDirectory(scope) : {};
  const inputs = new Inputs(workspaceDir);
  const searchPath = (environment.PATH ?? SYSTEM_PATH).split(delimiter);
  await new ScriptWalker(inputs, environment, temp)
    .visitSource(command, { cwd: workspaceDir, searchPath, depth: 0 })
    .catch((error: unknown) => {
      inputs.gap = errorMessage(error);
    });
  return inputs;
}

/** The absolute paths at which the agent could change what a command runs, or put something for it to run. */
export async function listChangeableInputs(command: string, scope: ToolScope): Promise<string[]> {
  const { files, sought } = await findInputs(command, scope);
  const areas = [scope.workspaceDir, findTempDirectory(scope).dir];
  const missing = [...sought].filter((path) => !existsSync(path));
  const found = Object.keys(files).map((path) => resolve(scope.workspaceDir, path));
  return [...found, ...missing].filter((path) => areas.some((area) => isWithin(area, path)));
}

class ScriptWalker {
  private readonly git: GitInputs;

  constructor(
    private readonly inputs: Inputs,
    private readonly environment: Record<string, string>,
    /** Where commands keep temporary files, which file tools can change too. */
    private readonly temp: { dir?: string; mount?: string },
  ) {
    this.git = new GitInputs(inputs, environment, {
      visitSource: (text, context) => this.visitSource(text, context),
      visitHook: (path, context) => this.visitFile(path, withLocalPrograms(context), "shell"),
    });
  }

  async visitSource(text: string, outer: ScriptContext): Promise<void> {
    if (outer.depth > LIMITS.approvals.followedDepth)
      throw new Error(`its scripts nest more than ${LIMITS.approvals.followedDepth} deep`);
    if (!(await this.inputs.markVisited(["source", outer.cwd, outer.searchPath, outer.speculative, text]))) return;
    const { commands } = parseScript(text);
    const added = [
      ...[...text.matchAll(/\bPATH=(\S+)/g)].flatMap(([, list = ""]) => list.replace(/["';]/g, "").split(delimiter)),
      ...commands.flatMap(({ words }) =>
        /\/activate$/.test(words[1]?.value ?? "") ? dirname(words[1]?.value ?? "") : [],
      ),
    ].map((dir) => this.expand(dir));
    const searchPath = [...new Set([...added, ...outer.searchPath])];
    let directories = ["."];
    for (const [index, command] of commands.entries()) {
      for (const dir of directories) {
        const named = resolve(outer.cwd, this.expand(dir));
        for (const cwd of [named, this.findInTemp(named)]) {
          if (cwd && existsSync(cwd))
            await this.visitCommand(command, { ...outer, cwd, searchPath, depth: outer.depth + 1 });
        }
      }
      const moves = /^(?:cd|pushd)$/.test(command.words[0]?.value ?? "");
      if (moves) directories = workingDirectories(text, { commands: commands.slice(0, index + 1) }, outer.cwd);
    }
  }

  /** What a path under /tmp is inside the sandbox. */
  private findInTemp(path: string): string | undefined {
    const { dir, mount } = this.temp;
    const below = mount && !this.inputs.isInWorkspace(path) ? pathWithin(mount, path) : undefined;
    return dir && below !== undefined && !isWithin(dir, path) ? join(dir, below) : undefined;
  }

  /** The only expansions whose value is known before the command runs. */
  private expand(word: string): string {
    return word
      .replace(/^(?:~|\$HOME|\$\{HOME\})(?=\/)/, () => this.environment.HOME ?? "~")
      .replace(/^\$(?:TMPDIR|\{TMPDIR\})(?=\/|$)/, (name) => this.temp.dir ?? name)
      .replace(/^\$(?:PWD|\{PWD\}|\(pwd\))(?=\/|$)/, ".");
  }

  private async visitCommand(command: Command, given: ScriptContext): Promise<void> {
    const [name = "", ...args] = command.words.map(({ value, dynamic }) => (dynamic ? this.expand(value) : value));
    const context = command.launched ? withLocalPrograms(given) : given;
    const program = programName(command.words[0]);
    await this.visitProgram(name, context);

    if (SHELL.test(program) || INTERPRETER.test(program)) {
      // The first operand is the script. Of the rest only code counts: a data file or a log may never rest.
      const script = args.find((arg) => !isOption(arg));
      for (const operand of args.filter((arg) => arg === script || CODE_FILE.test(arg))) {
        const path = resolve(context.cwd, operand.replace(/^--[\w-]+=/, ""));
        await this.visitFile(path, context, SHELL.test(program) && operand === script ? "shell" : undefined);
      }
    }
    if (SCRIPT_RUNNER.test(program)) await this.visitPackageScripts(program, args, context);
    if (program === "npx") this.inputs.addFile(join(context.cwd, ".npmrc"));
    if (program === "git") await this.git.visitCommand(command, context);
    if (program === "make") {
      const makefile = readFileStart(join(context.cwd, "Makefile"), LIMITS.approvals.scriptBytes)?.toString() ?? "";
      for (const [, recipe = ""] of makefile.matchAll(/^\t[@+-]*(.+)/gm)) {
        await this.visitSource(recipe, { ...context, speculative: true });
      }
    }
  }

  /** Every program of this name on the path, so that one which comes to shadow another is noticed too. */
  private async visitProgram(name: string, context: ScriptContext): Promise<void> {
    const places = name.includes("/") ? [""] : context.searchPath;
    for (const dir of places) await this.visitFile(resolve(context.cwd, dir, name), context);
  }

  private async visitFile(path: string, context: ScriptContext, runBy?: "shell"): Promise<void> {
    const inTemp = this.findInTemp(path);
    if (inTemp) await this.visitFile(inTemp, context, runBy);
    this.inputs.sought.add(path);
    if (!isFile(path) || !(await this.inputs.markVisited(["file", path, context.cwd, context.searchPath, runBy])))
      return;
    const real = realpathSync.native(path);
    for (let link = path; lstatSync(link).isSymbolicLink(); ) {
      this.inputs.addFile(link);
      link = resolve(realpathSync.native(dirname(link)), readlinkSync(link));
    }
    this.inputs.addFile(real);
    const isLocal = path.includes("/node_modules/.bin/") || this.inputs.isInWorkspace(path);
    if (isLocal) await this.inputs.addPackageAround(real);

    // Not `decodeText`: a shell ignores byte order marks, and reads the bytes after one as they are.
    const text = readFileStart(real, isLocal || runBy ? LIMITS.approvals.scriptBytes : 256)?.toString() ?? "";
    const [, interpreter] = /^#! *(?:\S*\/env +(?:-\S+ +)*)?(\S+)/.exec(text) ?? [];
    if (interpreter) await this.visitProgram(interpreter, context);
    const isShell = interpreter
      ? SHELL.test(basename(interpreter))
      : !text.includes("\0") && (runBy || /\/[^/.]+(?:\.sh)?$/.test(real));
    // A script finds its neighbours by its own path, as pnpm's launchers and husky's hooks do.
    const ownDir = /\$basedir\b|\$\(dirname (?:-- )?"?\$(?:0|\{BASH_SOURCE\[0\]\})"?\)/g;
    const source = text.replace(ownDir, () => dirname(path));
    if (isShell && (isLocal || runBy)) await this.visitSource(source, context);
  }

  private async visitPackageScripts(runner: string, args: string[], context: ScriptContext): Promise<void> {
    const operands = args.filter((arg) => !isOption(arg));
    // Any argument that is a directory may be the value of --prefix, --cwd or --workspace.
    const named = args.map((arg) => resolve(context.cwd, arg.replace(/^--[\w-]+=/, "")));
    const nearest = withAncestors(context.cwd).find((dir) => isFile(join(dir, "package.json")));
    for (const cwd of new Set([nearest ?? context.cwd, ...named.filter((dir) => isFile(join(dir, "package.json")))])) {
      const local = withLocalPrograms({ ...context, cwd });
      for (const name of ["package.json", ".npmrc"]) this.inputs.addFile(join(cwd, name));
      const scripts = readScripts(join(cwd, "package.json"));
      for (const name of operands.flatMap((operand) => SCRIPT_ALIASES.get(operand) ?? operand)) {
        for (const text of ["pre", "", "post"].flatMap((when) => scripts.get(when + name) ?? [])) {
          await this.visitSource(text, local);
        }
        // The others run a package's program by its name too.
        if (runner !== "npm" && !scripts.has(name)) await this.visitFile(join(cwd, "node_modules/.bin", name), local);
      }
    }
  }
}

/** The context with the directories that package managers put on the path. */
function withLocalPrograms(context: ScriptContext): ScriptContext {
  const bins = withAncestors(context.cwd).map((dir) => join(dir, "node_modules/.bin"));
  return { ...context, searchPath: [...new Set([...bins, join(context.cwd, ".venv/bin"), ...context.searchPath])] };
}

function readScripts(manifest: string): Map<string, string> {
  const read = () => decodeText(readFileStart(manifest, 4 * LIMITS.approvals.scriptBytes) ?? Buffer.alloc(0));
  return new Map(tryOrUndefined(() => Object.entries(manifestSchema.parse(JSON.parse(read())).scripts)));
}
