/**
 * For `test.runIf`, with whether the machine has what a test needs and `npm test` cannot install, such as a
 * sandbox or a browser. `.ci/run` installs those and sets the variable, so there such a test fails instead of skipping.
 */
export const machineHas = (isPresent: unknown): boolean => Boolean(isPresent || process.env.HOLDFAST_TEST_EVERYTHING);
