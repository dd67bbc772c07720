// All that the page and a panel's frame say to each other.

import type { Panel } from "../../../api/extensions.js";
import type { Phase } from "../../../client/index.js";

export type PanelState = Pick<Panel, "config" | "calls"> & { phase: Phase };

export interface ToFrame {
  script: string;
  state: PanelState;
  colorScheme: string;
}

export type FromFrame = { kind: "ready" } | { kind: "height"; pixels: number };
