import { isOption, type Word } from "./word.js";

export interface Wrapper {
  /** Options that take a value, separated by spaces. */
  valued?: string;
  /** Letters whose value, if they have one, is attached. */
  attached?: string;
  /** `NAME=value` words may stand before the command. */
  assigns?: boolean;
  /** How many operands stand before the command. */
  operands?: number;
  /** The words after the options are joined and given to a shell. */
  joins?: boolean;
  /** An option whose value is shell source. */
  sourceOption?: RegExp;
}

export const WRAPPERS = new Map<string, Wrapper>(
  Object.entries({
    builtin: {},
    busybox: {},
    caffeinate: { valued: "-t -w" },
    chroot: { valued: "--userspec --groups", operands: 1 },
    chrt: { valued: "-T -P -D", operands: 1 },
    command: {},
    doas: { valued: "-u -C -a" },
    env: { valued: "-u -C -P -a --unset --chdir --argv0", assigns: true },
    eval: { joins: true },
    exec: { valued: "-a" },
    flock: { valued: "-w -E --timeout --wait --conflict-exit-code", operands: 1, sourceOption: /^(?:-c|--command)$/ },
    ionice: { valued: "-c -n --class --classdata" },
    ltrace: { valued: "-e -o -p -s -u" },
    nice: { valued: "-n --adjustment" },
    nohup: {},
    runuser: { valued: "-u -g -G -s --user --group --shell", sourceOption: /^(?:-[lmp]*c|--command=?)/ },
    setsid: {},
    stdbuf: { valued: "-i -o -e --input --output --error" },
    strace: { valued: "-a -b -e -E -I -o -O -p -P -s -S -u -X" },
    sudo: {
      valued: "-u -g -C -D -h -p -R -r -t -T -U --user --group --chdir --chroot --host --prompt --role --type",
      assigns: true,
    },
    taskset: { operands: 1 },
    time: { valued: "-f -o --format --output" },
    timeout: { valued: "-k -s --kill-after --signal", operands: 1 },
    unbuffer: {},
    unshare: { valued: "-R -w -S -G --root --wd --setuid --setgid" },
    watch: { valued: "-n -q --interval --equexit", joins: true },
    xargs: {
      valued: "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars",
      attached: "eil",
    },
  }),
);

/** Package runners. Deny rules see through them, but whoever allows one means the programs that it runs. */
export const LAUNCHERS = [
  "npx",
  "bunx",
  "uvx",
  "npm exec",
  "pnpm exec",
  "pnpm dlx",
  "yarn exec",
  "yarn dlx",
  "bundle exec",
]
  .concat(["uv run", "poetry run", "pipenv run", "pipx run"])
  .map((launcher) => launcher.split(" "));
export const LAUNCHER: Wrapper = { valued: "-p --package --with --from --python", sourceOption: /^(?:-c$|--call=?)/ };

const LONG_FLAGS =
  /^--(?:foreground|help|ignore-environment|login|no|no-install|no-pager|no-run-if-empty|null|preserve-\w+|verbose|version|yes)$/;

/** Where the wrapped command starts. Not `sure` where a word before it may split, or may have taken a value. */
export function commandIndexOf(words: Word[], wrapper: Wrapper, start: number): { at: number; sure: boolean } {
  const { valued = "", attached = "", assigns = false, operands = 0 } = wrapper;
  const names = valued.split(" ");
  let [at, sure, inOptions] = [start, true, true];
  for (; at < words.length; at++) {
    const value = words[at]?.value ?? "";
    if (inOptions && value === "--") inOptions = false;
    else if (inOptions && value.startsWith("--")) {
      if (names.some((name) => name.startsWith(value))) at++;
      else sure &&= value.includes("=") || LONG_FLAGS.test(value);
    } else if (inOptions && isOption(value)) {
      const first = [...value.slice(1)].findIndex(
        (letter) => names.includes(`-${letter}`) || attached.includes(letter),
      );
      if (first === value.length - 2 && names.includes(`-${value.at(-1)}`)) at++;
    } else if (assigns && (value === "-" || value.includes("="))) sure &&= !/^(?:BASH_|PS4=)/.test(value);
    else break;
  }
  at += operands;
  return { at, sure: sure && !words.slice(start, at).some((word) => word.dynamic) };
}

/** The index of the subcommand in a `git` command. */
export const gitVerbIndexOf = (words: Word[]): number =>
  commandIndexOf(words, { valued: "-c -C --git-dir --work-tree --namespace --config-env" }, 1).at;
