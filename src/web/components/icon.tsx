const RING = "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0Z";

const PATHS = {
  check: "m3 8.5 3.2 3.2L13 4.8",
  cross: "m4 4 8 8m0-8-8 8",
  plus: "M8 3v10M3 8h10",
  dash: "M4 8h8",
  left: "M10 3.5 5.5 8l4.5 4.5",
  right: "M6 3.5 10.5 8 6 12.5",
  up: "M8 13V3M3.5 7.5 8 3l4.5 4.5",
  down: "M8 3v10M3.5 8.5 8 13l4.5-4.5",
  ring: RING,
  clock: `${RING}M8 5v3.2l2 1.3`,
  info: `${RING}M8 7.5V11M8 5.2v.1`,
  question: `${RING}M6.2 6.4a1.8 1.8 0 1 1 2.7 1.6c-.6.3-.9.6-.9 1.2M8 11.2v.1`,
  terminal: "m3 4.5 3.5 3.5L3 11.5M8.5 12H13",
  file: "M4 2h5l3.5 3.5V14H4ZM9 2v3.5h3.5",
  shield: "M8 1.8 13 3.6V8c0 3-2.2 5.2-5 6.2C5.2 13.2 3 11 3 8V3.6Z",
  changed: "M2.5 5.5h11L11 3m2.5 7.5h-11L5 13",
  warning: "M8 2.2 14.5 13.5h-13ZM8 6.5v3M8 11.5v.1",
  branch: "M4.5 2v12M11.5 2v2.5c0 3.5-7 2.5-7 6",
  link: "M6.5 9.5l3-3M7 4.5l1.2-1.2a2.9 2.9 0 0 1 4.5 4.5L11.5 9M9 11.5l-1.2 1.2a2.9 2.9 0 0 1-4.5-4.5L4.5 7",
  pause: "M5.5 3.5v9m5-9v9",
  play: "M5 3v10l8-5Z",
  stop: "M4 4h8v8H4Z",
  bell: "M3 11.5h10l-1.2-2V6.3a3.8 3.8 0 0 0-7.6 0v3.2ZM6.8 13.8h2.4",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
