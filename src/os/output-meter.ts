const LINE_FEED = 0x0a;

export interface OutputMeter {
  /** Counts a chunk, and says whether all so far was within the allowance. */
  admits(chunk: Uint8Array): boolean;
  /** Gives the whole allowance again. */
  renew(): void;
}

/** Bounds what a program may send between two things that it was asked for. Short lines cost more than their bytes. */
export function createOutputMeter(allowance: { bytes: number; lines: number }): OutputMeter {
  let left = { ...allowance };
  return {
    admits(chunk) {
      left.bytes -= chunk.length;
      for (let at = chunk.indexOf(LINE_FEED); at >= 0; at = chunk.indexOf(LINE_FEED, at + 1)) left.lines--;
      return left.bytes >= 0 && left.lines >= 0;
    },
    renew() {
      left = { ...allowance };
    },
  };
}
