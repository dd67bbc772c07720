import { useEffect, useId, useRef, useState } from "preact/hooks";
import { type Filters, hasFilters } from "../../client/filters.js";
import { LIMITS } from "../../domain/limits.js";
import { Button, TextField, VERBATIM } from "../components/controls.js";
import type { ListAddress } from "./use-list.js";

const TYPING_PAUSE_MS = 250;

const FIELDS = [
  { name: "repository", label: "Repository", type: "text" },
  { name: "branch", label: "Branch", type: "text" },
  { name: "person", label: "Person", type: "text" },
  { name: "since", label: "From", type: "date" },
  { name: "until", label: "To", type: "date" },
] as const;

interface Props {
  label: string;
  address: ListAddress;
  /** The labels of the states by their names, unless the page has its own control for them. */
  states?: Record<string, string>;
  /** Values to offer while a field is typed in. Earlier ones stay, since half a name matches nothing. */
  suggestions: Partial<Record<keyof Filters, (string | null)[]>>;
}

export function SearchForm({ label, address, states, suggestions }: Props) {
  const id = useId();
  // What has been typed, until the address has it.
  const [typed, setTyped] = useState<Filters>();
  const timer = useRef<number | undefined>(undefined);
  const filters = { ...address.filters, ...typed };
  const count = [...FIELDS.map(({ name }) => filters[name]), states && filters.state].filter(Boolean).length;
  const [isOpen, setOpen] = useState(count > 0);
  const latest = useRef(address);
  latest.current = address;
  const offered = useRef<Props["suggestions"]>({}).current;
  for (const { name } of FIELDS) offered[name] = [...new Set([...(offered[name] ?? []), ...(suggestions[name] ?? [])])];

  function send(changes: Filters | undefined): void {
    clearTimeout(timer.current);
    timer.current = undefined;
    const { filters: current, setFilters } = latest.current;
    // Back returns to the list as it was before the search, and not to each letter of it.
    setFilters({ ...current, ...changes }, { replace: hasFilters(current) });
  }
  function type(name: keyof Filters, value: string): void {
    const changes = { ...typed, [name]: value };
    setTyped(changes);
    clearTimeout(timer.current);
    timer.current = setTimeout(() => send(changes), TYPING_PAUSE_MS);
  }
  function clear(): void {
    clearTimeout(timer.current);
    timer.current = undefined;
    setTyped(undefined);
    address.setFilters({});
  }
  useEffect(() => {
    if (timer.current === undefined) setTyped(undefined);
  }, [JSON.stringify(address.filters)]);
  useEffect(() => () => clearTimeout(timer.current), []);

  const bind = (name: keyof Filters) => ({
    value: filters[name] ?? "",
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) => type(name, currentTarget.value),
  });
  const asTyped = { maxLength: LIMITS.api.searchChars, ...VERBATIM };

  return (
    <search class="search" aria-label={label} onKeyDown={({ key }) => key === "Enter" && typed && send(typed)}>
      <div class="search-row">
        <label class="field">
          <span class="unseen">{label}</span>
          <input type="search" placeholder="Task, command, path" {...asTyped} {...bind("q")} />
        </label>
        <Button
          label={count > 0 ? `Filters (${count})` : "Filters"}
          aria-expanded={isOpen}
          aria-controls={id}
          onClick={() => setOpen(!isOpen)}
        />
      </div>
      <div id={id} class="search-fields" hidden={!isOpen}>
        {states && (
          <label class="field">
            State
            <select {...bind("state")}>
              {Object.entries({ "": "Any", ...states }).map(([value, words]) => (
                <option key={value} value={value}>
                  {words}
                </option>
              ))}
            </select>
          </label>
        )}
        {FIELDS.map(({ name, ...field }) => (
          <TextField key={name} list={suggestions[name] && `${id}-${name}`} {...field} {...asTyped} {...bind(name)} />
        ))}
        {Object.entries(offered).map(([name, values]) => (
          <datalist key={name} id={`${id}-${name}`}>
            {values.map((value) => value && <option key={value} value={value} />)}
          </datalist>
        ))}
        <Button label="Clear" look="quiet" onClick={clear} />
      </div>
    </search>
  );
}
