// Where cron and Temporal read an expression differently.

/** Sets apart the `CRON_TZ=` or `TZ=` that an expression may begin with, and tidies its blanks. */
export function splitTimeZone(expression: string): { cron: string; timeZone: string | undefined } {
  const [prefix = "", timeZone] = /^\s*(?:CRON_)?TZ=(\S*)/i.exec(expression) ?? [];
  return { cron: expression.slice(prefix.length).trim().replace(/\s+/g, " "), timeZone };
}

/** The expressions with which Temporal fires when cron would. It fires when any one of them matches. */
export function toTemporalExpressions(cron: string): string[] {
  if (cron.startsWith("@")) return [cron.toLowerCase()];
  const fields = cron.replaceAll("?", "*").split(" ");
  // Temporal also takes a year at the end, and with it seconds at the start.
  const [dayAt, weekdayAt] = fields.length === 7 ? [3, 5] : [2, 4];
  const [day, weekday] = [fields[dayAt], fields[weekdayAt]];
  if (day === undefined || weekday === undefined) return [cron];
  // A range of weekdays may end on Sunday.
  const weekdays = weekday.replace(/(?<!\b(?:0|sun|sunday))-(?:0|sun|sunday)\b/gi, "-7");
  const both = fields.with(weekdayAt, weekdays);
  // Cron runs on either kind of day, unless one of the two fields begins with a star.
  const isEither = !day.startsWith("*") && !weekday.startsWith("*");
  return (isEither ? [both.with(dayAt, "*"), both.with(weekdayAt, "*")] : [both]).map((each) => each.join(" "));
}
