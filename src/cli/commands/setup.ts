import { Argument, type Command, Option } from "commander";
import { HoldfastError } from "../../domain/errors.js";
import { PRESET_NAMES, PRESETS, type Preset } from "../../domain/presets.js";
import { visibleLine } from "../../domain/visible.js";
import { addCommand, JSON_OPTION, type JsonOptions, presetOption } from "../options.js";
import { note, printReply } from "../terminal/print.js";

export function addSetupCommands(program: Command): void {
  program.commandsGroup("Configure:");
  addCommand(program, "preset", "show or change what your runs in a terminal do without asking")
    .addArgument(new Argument("[name]", "the preset to use from now on").choices(PRESET_NAMES))
    .option(...JSON_OPTION)
    .action(showOrChangePreset);
  addCommand(program, "init", "write .holdfast/agent.yaml with this project's commands and package hosts")
    .addOption(presetOption("default: your own, else sandbox where it works"))
    .option("--force", "replace the file, and keep the old one as .bak")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("../setup/init.js")).initProject(options));
  addCommand(program, "trust", "review this project's agent file, and let runs use it")
    .option("--digest <digest>", "with no terminal: the digest that was printed with the file")
    .addOption(new Option("--revoke", "stop trusting it").conflicts(["digest", "json"]))
    .option(...JSON_OPTION)
    .action(async (options) => (await import("../setup/trust.js")).trustProject(options));
}

async function showOrChangePreset(name: Preset | undefined, options: JsonOptions): Promise<void> {
  const { readRememberedPreset, rememberPreset } = await import("../setup/answers.js");
  if (name === "sandbox") {
    const sandbox = await (await import("../../shell/sandbox/sandbox.js")).checkSandbox(process.env.PATH);
    if (!sandbox.available)
      throw new HoldfastError("sandbox_unavailable", `That needs a sandbox, but ${sandbox.reason}`);
  }
  if (name) await rememberPreset(name);
  const preset = readRememberedPreset() ?? null;
  const lines = [
    preset
      ? `Runs in a terminal use the ${preset} preset. ${PRESETS[preset]}`
      : "Your first run in a terminal will ask.",
    ...(name ? [] : [`To choose: holdfast preset ${PRESET_NAMES.join("|")}`]),
  ];
  printReply(options, { preset }, lines.join("\n"));
  const { loadProjectAgent, setsOwnPreset } = await import("../setup/default-agent.js");
  // A file that does not load is for a run to report.
  const project = await loadProjectAgent(process.cwd(), {}).catch(() => undefined);
  if (project?.trustedPath && setsOwnPreset(project.agent))
    note(`In this project, ${visibleLine(project.trustedPath)} decides instead; edit it, or give run --preset.`);
}
