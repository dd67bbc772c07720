// A stand-in model for docs/tutorial.md. Its replies are fixed, whatever the commands print.
import { startScriptedModel } from "@holdfast/runner/testing";

const runTests = { name: "execute", args: { command: "npm test" } };
const fix = {
  name: "edit_file",
  args: {
    file_path: "src/split.js",
    old_string: "() => share",
    new_string: "(_, index) => share + (index < totalCents % people ? 1 : 0)",
  },
};

const model = await startScriptedModel([
  { text: "I'll run the tests to see what fails.", calls: [runTests] },
  { text: "Rounding down loses a cent. The first shares should get the spare ones.", calls: [fix] },
  { text: "Now the tests again.", calls: [runTests] },
  "The shares now add up to the bill.",
]);

const variables = Object.entries(model.environment()).map(([name, value]) => `${name}=${value}`);
console.log(`export ${variables.join(" ")}`);
