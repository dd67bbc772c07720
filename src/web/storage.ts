// A browser may refuse storage altogether. The page then works, and forgets.
type StorageArea = "localStorage" | "sessionStorage";

export function readStorage(area: StorageArea, name: string): string | undefined {
  try {
    return window[area].getItem(`holdfast.${name}`) ?? undefined;
  } catch {
    return undefined;
  }
}

export function writeStorage(area: StorageArea, name: string, value: string | undefined): void {
  try {
    if (value === undefined) window[area].removeItem(`holdfast.${name}`);
    else window[area].setItem(`holdfast.${name}`, value);
  } catch {}
}

export function listStorage(area: StorageArea): string[] {
  try {
    return Object.keys(window[area]).flatMap((key) => /^holdfast\.(.*)/s.exec(key)?.[1] ?? []);
  } catch {
    return [];
  }
}
