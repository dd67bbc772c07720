import { readStored, store } from "../stored.js";

export const THEMES = { system: "System", light: "Light", dark: "Dark" };

type Theme = keyof typeof THEMES;

export const themeOf = (name: string | undefined): Theme => (name === "light" || name === "dark" ? name : "system");

export const storedTheme = (): Theme => themeOf(readStored("localStorage", "theme"));

export function applyTheme(theme: Theme): void {
  document.documentElement.dataset.theme = theme;
  store("localStorage", "theme", theme === "system" ? undefined : theme);
}
