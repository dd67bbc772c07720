import type { Fills } from "../frame/slot.js";
import { ExtensionsPage } from "./extensions-page.js";
import { panelsIn } from "./slots.js";

export const fills: Fills = {
  sidebar: panelsIn("sidebar"),
  footer: panelsIn("footer"),
  overlay: panelsIn("overlay"),
  page: ExtensionsPage,
};
