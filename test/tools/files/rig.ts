import { randomId } from "../../../src/domain/ids.js";
import { BUILT_IN_TOOLS } from "../../../src/tools/built-in.js";
import { sampleWorkspace } from "../../workspace/sample.js";

/** The file tools on a real directory, called in the pipeline's order. */
export function toolRig(files = {}, overrideScope = (_place) => ({})) {
  const place = sampleWorkspace(files);
  const seen = new Map();
  const history = {
    seenVersion: async (path) => seen.get(path),
    noteSeen: (path, version) => seen.set(path, version),
    beforeWrite() {},
    beforeDelete() {},
  };
  const rights = { mayRead: () => true, mayWrite: () => true };
  const scope = { ...place, ...rights, history, agent: {}, environment: {}, masked: {}, ...overrideScope(place) };
  const context = { signal: new AbortController().signal };

  async function prepare(name, rawArgs) {
    const tool = BUILT_IN_TOOLS.find((each) => each.name === name).create(scope);
    const args = tool.parse(rawArgs);
    const effect = await tool.effect(args);
    const call = { id: randomId("msg"), runNumber: 1, args, prepared: (await tool.prepare?.(args)) ?? null };
    return { effect, run: () => tool.run(call, context), recover: () => tool.recover(call, context) };
  }

  /** What the model reads. An error that is meant for it starts with "Error: ". */
  const use = (name, args) =>
    prepare(name, args)
      .then(({ run }) => run())
      .then(
        ({ text }) => text,
        (error) => (error.code === "invalid_arguments" ? `Error: ${error.message}` : Promise.reject(error)),
      );

  return { ...place, prepare, use };
}
