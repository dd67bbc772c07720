// Decides whether the agent's calls explain what happened to a file during a turn. Times are in milliseconds.

interface Period {
  from: number;
  to: number;
}

/** A time in which a call could write. */
export interface Write extends Period {
  /** The one file or directory that it could touch, if that is known. */
  path?: string;
  /** The digests of the content that it found there and left there, if they are known. */
  versions?: { before: string; after: string };
}

interface FileInSpan {
  path: string;
  span: Period;
  /** Its digests at the span's two ends, where they are known. */
  before: string | undefined;
  after: string | undefined;
  changeTimes: readonly number[];
}

/** A file's time may lag behind the clock: by a kernel's tick, or by two seconds where only whole ones are kept. */
const lagOf = (changeTime: number): number => (changeTime % 1000 === 0 ? 2000 : 20);

const overlap = (a: Period, b: Period): boolean => a.from <= b.to && b.from <= a.to;

/** Some file systems take any spelling of a name. */
const folded = (path: string): string => `${path.normalize().toLowerCase()}/`;

/** True if something other than these writes, which are in the order of their ends, changed the file in the span. */
export function hasOtherAuthor(file: FileInSpan, allWrites: readonly Write[]): boolean {
  const { span, changeTimes } = file;
  const name = folded(file.path);
  const writes = allWrites.filter(
    (write) => overlap(write, span) && (write.path === undefined || name.startsWith(folded(write.path))),
  );
  // The files of a directory that is moved keep their times. So one from before the span says nothing, and a write
  // under any name explains one.
  const isUnexplained = (time: number): boolean =>
    span.from < time &&
    time <= span.to &&
    !allWrites.some((write) => overlap(write, { from: Math.floor(time), to: time + lagOf(time) }));
  return writes.length === 0 || changeTimes.some(isUnexplained) || breaksSuccession(file, writes);
}

/** Each file tool must have found what the one before it left, unless another call ran in between. */
function breaksSuccession({ path, span, before, after }: FileInSpan, writes: readonly Write[]): boolean {
  const isExact = (write: Write): boolean => write.path === path && !!write.versions && write.to <= span.to;
  const others = writes.filter((write) => !isExact(write));
  let known = { version: before, since: span.from };
  const differs = (found: string | undefined, to: number): boolean =>
    known.version !== undefined &&
    found !== undefined &&
    found !== known.version &&
    !others.some((write) => overlap(write, { from: known.since, to }));
  for (const { versions, from, to } of writes.filter(isExact)) {
    if (differs(versions?.before, to)) return true;
    known = { version: versions?.after, since: from };
  }
  return differs(after, span.to);
}
