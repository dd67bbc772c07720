// What the terminal and the page both say of an extension.
import type { Extension } from "./wire.js";

type Manifest = Extension["manifest"];

export const shortRevision = (revision: string): string => revision.slice(0, 12);

export function rightsOf({ rights: { workspace = "none", network } = {} }: Manifest): string {
  return [workspace !== "none" && `${workspace} workspace`, network && "network"].filter(Boolean).join(", ") || "none";
}

export function offeringsOf({ tools = [], panels = [] }: Manifest): string {
  return [...tools.map(({ name }) => name), ...panels.map(({ slot }) => `${slot} panel`)].join(", ");
}
