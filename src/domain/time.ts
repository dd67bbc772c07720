export const addMs = (time: string, ms: number): string => new Date(Date.parse(time) + ms).toISOString();
export const msBetween = (earlier: string, later: string): number => Date.parse(later) - Date.parse(earlier);
