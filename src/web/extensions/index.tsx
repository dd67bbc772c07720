import type { Fills } from "../frame/slot.js";

export const fills: Fills = {};
