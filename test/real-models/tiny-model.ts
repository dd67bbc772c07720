// Writes a one-layer Llama model in GGUF, with random weights and a token for each byte.
//
// Two of its dimensions are set by hand, so that it writes lines of letters and in time stops: the first is always
// on, and the second is on after a letter.
const WIDTH = 32;
const ALIGNMENT = 32;
const [UINT32, INT32, FLOAT32, STRING, ARRAY] = [4, 5, 6, 8, 9];
const [UNKNOWN, CONTROL, BYTE] = [2, 3, 6];
/** The end of the answer, and of a line. Either can follow only a letter. */
const ENDINGS = [2, 3 + "\n".charCodeAt(0)];

const bytesOf = (numbers: ArrayBufferView): Buffer => Buffer.from(numbers.buffer);
const u32 = (value: number) => bytesOf(Uint32Array.of(value));
const u64 = (value: number) => bytesOf(BigUint64Array.of(BigInt(value)));
const f32 = (value: number) => bytesOf(Float32Array.of(value));
const string = (text: string) => Buffer.concat([u64(Buffer.byteLength(text)), Buffer.from(text)]);
const typed = (type: number, value: Buffer) => Buffer.concat([u32(type), value]);
const list = (type: number, items: Buffer[]) => typed(ARRAY, Buffer.concat([u32(type), u64(items.length), ...items]));

export function tinyModel(): Buffer {
  const byteTokens = Array.from(
    { length: 256 },
    (_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`,
  );
  const tokens = ["<unk>", "<s>", "</s>", ...byteTokens];
  const isLetter = (token: number): boolean => token >= 3 && /[a-z]/.test(String.fromCharCode(token - 3));

  let seed = 1;
  const noise = (): number => {
    seed = (seed * 48_271) % 2_147_483_647;
    return (seed / 2_147_483_647 - 0.5) / 50;
  };
  const matrix = (rows: number, fixed: (row: number) => number[] = () => []) => ({
    shape: [WIDTH, rows],
    values: Float32Array.from(
      { length: rows * WIDTH },
      (_, at) => fixed(Math.floor(at / WIDTH))[at % WIDTH] ?? noise(),
    ),
  });
  const ones = { shape: [WIDTH], values: new Float32Array(WIDTH).fill(1) };
  const layer = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"];
  const tensors = Object.entries({
    token_embd: matrix(tokens.length, (token) => [1, isLetter(token) ? 1 : 0]),
    output_norm: ones,
    output: matrix(tokens.length, (token) => (ENDINGS.includes(token) ? [-10, 10] : [isLetter(token) ? 0 : -10, 0])),
    "blk.0.attn_norm": ones,
    "blk.0.ffn_norm": ones,
    ...Object.fromEntries(layer.map((name) => [`blk.0.${name}`, matrix(WIDTH)])),
  });

  const metadata = Object.entries({
    "general.architecture": typed(STRING, string("llama")),
    "llama.context_length": typed(UINT32, u32(131_072)),
    "llama.embedding_length": typed(UINT32, u32(WIDTH)),
    "llama.feed_forward_length": typed(UINT32, u32(WIDTH)),
    "llama.block_count": typed(UINT32, u32(1)),
    "llama.attention.head_count": typed(UINT32, u32(1)),
    "llama.attention.layer_norm_rms_epsilon": typed(FLOAT32, f32(1e-5)),
    "tokenizer.ggml.model": typed(STRING, string("llama")),
    "tokenizer.ggml.tokens": list(STRING, tokens.map(string)),
    "tokenizer.ggml.token_type": list(INT32, [UNKNOWN, CONTROL, CONTROL, ...byteTokens.map(() => BYTE)].map(u32)),
  });

  // The size of every tensor is a multiple of the alignment, so only the header needs padding.
  let offset = 0;
  const header = Buffer.concat([
    ...[Buffer.from("GGUF"), u32(3), u64(tensors.length), u64(metadata.length)],
    ...metadata.flatMap(([key, value]) => [string(key), value]),
    ...tensors.flatMap(([name, { shape, values }]) => {
      const entry = [string(`${name}.weight`), u32(shape.length), ...shape.map(u64), u32(0), u64(offset)];
      offset += values.byteLength;
      return entry;
    }),
  ]);
  const padding = Buffer.alloc((ALIGNMENT - (header.length % ALIGNMENT)) % ALIGNMENT);
  return Buffer.concat([header, padding, ...tensors.map(([, { values }]) => bytesOf(values))]);
}
