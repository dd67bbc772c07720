// What a git command depends on besides the files: configuration, hooks, what is staged, and the refs that it pushes.
import { existsSync, statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { holdsGitToken, withoutCredentials } from "../../../domain/credentials.js";
import { computeDigest } from "../../../domain/ids.js";
import { LIMITS } from "../../../domain/limits.js";
import { firstChars } from "../../../domain/text.js";
import type { Command } from "../../../policy/bash/command.js";
import { isReadOnly } from "../../../policy/bash/read-only.js";
import { isOption, type Word } from "../../../policy/bash/word.js";
import { parseGitCall } from "../../../policy/bash/wrappers.js";
import { type GitContext, type GitSetting, queryGit, readGitConfig } from "../../../workspace/repositories.js";
import type { Inputs, ScriptContext } from "./inputs.js";

const NAMES_PROGRAM =
  /^(?:core\.(?:fsmonitor|sshcommand|askpass|gitproxy)|diff\.external|(?:gpg|gpg\..+)\.program|credential\.(?:.+\.)?helper|(?:filter|diff|merge|remote)\..+\.(?:clean|smudge|process|textconv|command|driver|receivepack|uploadpack))$/s;
/** Editors keep notes of their own under `branch.<name>`, at any time. */
const EDITOR_NOTE = /^branch\..+\.(?:vscode|github|gk)-[\w-]+$/s;
const REDIRECTS = /^(?:--git-dir|--config-env|--namespace|(?:remote|url|branch|push|include)\.)/i;
const TAKES_REFS = /^(?:checkout|switch|merge|rebase|reset|cherry-pick|branch|tag)$/;
const VALUED_PUSH_OPTIONS = Object.fromEntries(
  ["o", "push-option", "repo", "receive-pack", "exec"].map((name) => [name, { type: "string" }] as const),
);

interface Repository {
  place: GitContext;
  top: string;
  commonDir: string;
  gitDir: string;
  hooksDir: string;
  config: GitSetting[];
  /** What the command's earlier parts check out or merge, and so may come to push. */
  named: string[];
  /** The command itself changes, or overrides, the settings that say what goes where. */
  isRedirected?: boolean;
}

interface ScriptVisitor {
  visitSource(text: string, context: ScriptContext): Promise<void>;
  visitHook(path: string, context: ScriptContext): Promise<void>;
}

const findSetting = ({ config }: Repository, name: string): string | undefined =>
  config.findLast(({ key }) => key === name)?.value;

export class GitInputs {
  private readonly repositories = new Map<string, Repository | undefined>();

  constructor(
    private readonly inputs: Inputs,
    private readonly environment: Record<string, string>,
    private readonly visitor: ScriptVisitor,
  ) {}

  async visitCommand(command: Command, context: ScriptContext): Promise<void> {
    const { verb, args, dir } = parseGitCall(command.words);
    const repository = await this.openRepository(resolve(context.cwd, dir), context);
    if (!repository || isReadOnly(command)) return;
    const atTop = { ...context, cwd: repository.top };

    const alias = findSetting(repository, `alias.${verb.toLowerCase()}`);
    if (alias) {
      const expanded = alias.startsWith("!") ? alias.slice(1) : `git ${alias}`;
      await this.visitor.visitSource([expanded, ...args.map(({ value }) => value)].join(" "), atTop);
    }
    const given = command.words.map(({ value }) => /^core\.hookspath=(.*)/is.exec(value)?.[1]).findLast(Boolean);
    await this.addHooks(given ? resolve(repository.top, given) : repository.hooksDir, { ...atTop, speculative: true });
    if (context.speculative) return;

    const options = command.words.slice(0, -args.length - 1);
    repository.isRedirected ||=
      verb === "remote" || verb === "config" || options.some(({ value }) => REDIRECTS.test(value));
    if (verb === "push") return this.addPush(repository, args);
    this.inputs.movesRefs ||= verb !== "add";
    if (TAKES_REFS.test(verb)) repository.named.push(...args.flatMap(({ value }) => (isOption(value) ? [] : value)));
    if (verb === "commit") {
      const staged = await queryGit(["ls-files", "--stage", "-z"], { ...repository.place, cwd: repository.top });
      this.inputs.files[this.inputs.shown(join(repository.gitDir, "index"))] = computeDigest(staged ?? "");
    }
  }

  private async openRepository(cwd: string, context: ScriptContext): Promise<Repository | undefined> {
    if (this.repositories.has(cwd) || !existsSync(cwd) || !statSync(cwd).isDirectory())
      return this.repositories.get(cwd);
    const place = { cwd, environment: this.environment };
    const [paths, config] = await Promise.all([
      queryGit(["rev-parse", "--git-dir", "--git-common-dir", "--git-path", "hooks", "--show-cdup"], place),
      readGitConfig(place),
    ]);
    const [gitDir = cwd, commonDir = cwd, hooksDir = cwd, top = cwd] =
      paths?.split("\n").map((path) => resolve(cwd, path)) ?? [];
    const repository = paths ? { place, top, gitDir, commonDir, hooksDir, config, named: [] } : undefined;
    this.repositories.set(cwd, repository);

    for (const file of new Set(config.map((each) => each.file))) {
      const path = resolve(top, file);
      const settings = config.filter((each) => each.file === file && !EDITOR_NOTE.test(each.key));
      const programs = settings.filter(({ key }) => NAMES_PROGRAM.test(key) || /^alias\.|^core\.hookspath$/.test(key));
      // A credential helper may be a script with the token in it.
      const lines = programs.map(({ key, value }) =>
        key.startsWith("credential.") || holdsGitToken(value) ? "a setting that may hold a token" : `${key} = ${value}`,
      );
      this.inputs.files[this.inputs.shown(path)] = computeDigest(settings.map(({ key, value }) => [key, value]));
      this.inputs.changes.set(path, { atMs: statSync(path).ctimeMs, summary: lines.join("\n") });
    }
    for (const { value } of config.filter(({ key }) => NAMES_PROGRAM.test(key))) {
      await this.visitor.visitSource(value.replace(/^!/, ""), { ...context, cwd: top, speculative: true });
    }
    if (repository) this.inputs.addFile(join(commonDir, "info/attributes"));
    return repository;
  }

  private async addHooks(hooksDir: string, context: ScriptContext): Promise<void> {
    // Husky points git at `.husky/_`, whose stubs run the scripts one directory up.
    for (const dir of basename(hooksDir) === "_" ? [hooksDir, dirname(hooksDir)] : [hooksDir]) {
      // Git runs only hooks with names of this form.
      const names = (await readdir(dir).catch(() => [])).filter((name) => /^[a-z\d-]+$/.test(name));
      for (const name of names.sort()) await this.visitor.visitHook(join(dir, name), context);
    }
  }

  private async addPush(repository: Repository, args: Word[]): Promise<void> {
    const { place, commonDir, top } = repository;
    const git = async (...query: string[]) => (await queryGit(query, place))?.trimEnd();
    const { values: options, positionals } = parseArgs({
      args: args.map(({ value }) => value),
      options: VALUED_PUSH_OPTIONS,
      strict: false,
    });
    const [named = typeof options.repo === "string" ? options.repo : undefined, ...refspecs] = positionals;
    const branch = await git("symbolic-ref", "--short", "-q", "HEAD");
    const defaults = [`branch.${branch}.pushremote`, "remote.pushdefault", `branch.${branch}.remote`];
    const remote = named ?? defaults.map((key) => findSetting(repository, key)).find(Boolean) ?? "origin";
    const urls =
      (await git("remote", "get-url", "--push", "--all", "--", remote)) ??
      (await git("ls-remote", "--get-url", "--", remote));
    const address = (urls ?? remote).split("\n").map(withoutCredentials).join(" and ");
    const config = this.inputs.shown(join(commonDir, "config"));
    this.inputs.refs[config] = computeDigest([this.inputs.refs[config] ?? "", address]);

    const configured =
      refspecs.length === 0 ? repository.config.filter(({ key }) => key === `remote.${remote}.push`) : [];
    const specs = options.delete || options.d ? [] : [...refspecs, ...configured.map(({ value }) => value)];
    const isBare = refspecs.length === 0 && configured.length === 0 && !options.tags;
    const isWide =
      specs.length > LIMITS.approvals.refs ||
      specs.some((spec) => /^\+?:$|\*/.test(spec)) ||
      args.some(({ dynamic }) => dynamic) ||
      (isBare && findSetting(repository, "push.default") === "matching");
    const withTags = options.tags || options["follow-tags"] || findSetting(repository, "push.followtags") === "true";
    const patterns = [
      ...(isWide || options.all || options.branches || options.mirror ? ["refs/heads"] : []),
      ...(isWide || withTags || options.mirror ? ["refs/tags"] : []),
    ];
    const format = "--format=%(objectname) %(refname) %(subject)";
    const lines = patterns.length > 0 ? ((await git("for-each-ref", format, ...patterns)) ?? "").split("\n") : [];

    const describe = async (source: string): Promise<string> => {
      const [id, name] = (await git("rev-parse", source, "--symbolic-full-name", source, "--"))?.split("\n") ?? [];
      if (!id) return "";
      return `${id} ${name && name !== "--" ? name : source} ${(await git("log", "-1", "--format=%s", id, "--")) ?? ""}`;
    };
    const sources = [...(isBare || isWide ? ["HEAD"] : []), ...specs.map((spec) => spec.replace(/^\+|:.*/gs, ""))];
    const describeAll = (names: string[]) => {
      const refs = names.filter((name) => name && !isOption(name));
      return Promise.all(refs.slice(0, LIMITS.approvals.refs).map(describe));
    };
    const pushed = [...new Set([...(await describeAll(sources)), ...lines])].filter(Boolean);

    for (const line of [...pushed, ...(await describeAll(repository.named)).filter(Boolean)]) {
      const [id = "", name = ""] = line.split(" ");
      this.inputs.refs[this.inputs.shown(join(commonDir, name))] = id;
    }
    const where =
      this.inputs.isInWorkspace(top) && this.inputs.shown(top) !== top ? ` from ${this.inputs.shown(top)}` : "";
    const shown = pushed.slice(0, LIMITS.approvals.refs).map((line) => {
      const [id, name = "", ...subject] = line.split(" ");
      return `${name.replace(/^refs\/heads\//, "")} at ${id} ${firstChars(subject.join(" "), 100)}`;
    });
    const more = pushed.length > shown.length ? [`and ${pushed.length - shown.length} more`] : [];
    const added = this.inputs.movesRefs ? ["and what the command itself commits, merges or checks out first"] : [];
    const redirected = repository.isRedirected ? ["unless the command's own settings say otherwise: read it"] : [];
    const text = [`To ${address}${where}`, ...shown, ...more, ...added, ...redirected].join("\n");
    if (!this.inputs.pushes.includes(text)) this.inputs.pushes.push(text);
  }
}
