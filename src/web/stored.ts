// A browser may refuse storage altogether. The page then works, and forgets.
type Place = "localStorage" | "sessionStorage";

export function readStored(place: Place, name: string): string | undefined {
  try {
    return window[place].getItem(`holdfast.${name}`) ?? undefined;
  } catch {
    return undefined;
  }
}

export function store(place: Place, name: string, value: string | undefined): void {
  try {
    if (value === undefined) window[place].removeItem(`holdfast.${name}`);
    else window[place].setItem(`holdfast.${name}`, value);
  } catch {}
}
