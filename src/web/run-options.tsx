// The choices that a new task and a follow-up share.
import type { ExecutionRequest } from "../client/index.js";
import { PRESET_NAMES, PRESETS } from "../domain/presets.js";
import { hasRole, useAccount } from "./account.js";
import { TextField, VERBATIM } from "./components/controls.js";

/** An empty one is left to the session or the agent. */
export type RunOptions = { model: string; preset: string };

export const PLAN_LABEL = "Only plan: read, and change nothing";

const parsePreset = (name: string) => PRESET_NAMES.find((preset) => preset === name);

export const toRequestOptions = ({ model, preset }: RunOptions): Partial<ExecutionRequest> => ({
  model: model.trim() || undefined,
  preset: parsePreset(preset),
  questions: true,
});

interface Props {
  options: RunOptions;
  /** What holds where nothing is chosen. A stored agent has no preset, and takes none. */
  defaults: { model: string | null; preset: string | null };
  onChange(changes: Partial<RunOptions>): void;
}

export function RunOptionFields({ options, defaults, onChange }: Props) {
  const { me } = useAccount();
  const preset = parsePreset(options.preset || (defaults.preset ?? ""));
  const offered = PRESET_NAMES.filter((name) => hasRole(me, "admin") || name === "ask" || name === defaults.preset);
  return (
    <>
      <div class="pair">
        <TextField
          label="Model (optional)"
          placeholder={defaults.model ?? "anthropic:… or openai:…"}
          value={options.model}
          onInput={({ currentTarget }) => onChange({ model: currentTarget.value })}
          {...VERBATIM}
        />
        {preset && (
          <label class="field">
            Preset
            <select
              value={preset}
              onChange={({ currentTarget: { value } }) => onChange({ preset: value === defaults.preset ? "" : value })}
            >
              {offered.map((name) => (
                <option key={name}>{name}</option>
              ))}
            </select>
          </label>
        )}
      </div>
      {preset && <p class="muted">{PRESETS[preset]}</p>}
    </>
  );
}
