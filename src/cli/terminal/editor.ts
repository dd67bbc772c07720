import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { HoldfastError } from "../../domain/errors.js";
import type { Keyboard } from "./keyboard.js";

/** Opens a text in the user's editor and returns it as saved, without the marks and line ends that editors add. */
export function editInEditor(keyboard: Keyboard, text: string, fileName: string): string {
  const editor = process.env.VISUAL || process.env.EDITOR || "vi";
  const dir = mkdtempSync(join(tmpdir(), "holdfast-edit-"));
  try {
    const file = join(dir, fileName);
    writeFileSync(file, `${text}\n`, { mode: 0o600 });
    // Through a shell, as git does it, because the variable may hold arguments: `code --wait`.
    const { status } = keyboard.lend(() =>
      spawnSync("/bin/sh", ["-c", `${editor} "$1"`, "sh", file], { stdio: [keyboard.source.fd, "inherit", "inherit"] }),
    );
    if (status !== 0) {
      throw new HoldfastError("invalid_config", `The editor (${editor}) failed, so nothing changed; check $EDITOR.`);
    }
    const saved = readFileSync(file, "utf8").replace(/^\ufeff/, "");
    return (text.includes("\r\n") ? saved : saved.replaceAll("\r\n", "\n")).replace(/\n$/, "");
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}
