import { expect, test } from "vitest";
import { readTree, startTestStack } from "../support/index.js";
import { listEvents, read, sh } from "./support.js";

const SECRET = "s3cret-deploy-value";

test("a secret reaches only its commands, and is in no event, log, stored file or model request", async () => {
  const script = [
    { calls: [sh("sh deploy.sh")] },
    { calls: [sh("env"), { name: "read_file", args: { file_path: "leaked" } }] },
    "Done.",
  ];
  const files = {
    "deploy.sh": 'echo "$REGION $DEPLOY_TOKEN"; echo "$DEPLOY_TOKEN" > leaked',
    ".gitignore": "leaked\n",
  };
  const stack = await startTestStack({ script, files, env: { HOLDFAST_TOKEN: "owners-own-token-0123456789" } });
  const definition = {
    policy: { default: "allow" },
    secrets: { DEPLOY_TOKEN: { commands: ["sh deploy.sh"] } },
  } as const;
  const agent = await stack.client.agents.create({ ...definition, name: "deployer" });
  const instance = await stack.client.instances.create({
    agent_id: agent.id,
    variables: { REGION: "north" },
    secrets: { DEPLOY_TOKEN: SECRET },
  });

  const { id } = await stack.submit(`Deploy with ${SECRET}`, { agent: instance.id });
  const done = await stack.waitForPhase(id, "COMPLETED");
  const [deployed, environment, file] = stack.model.requests.flatMap(({ results }) => results.map(({ text }) => text));
  expect(read(stack, "leaked")).toBe(`${SECRET}\n`);
  expect([deployed, file]).toEqual([
    expect.stringContaining("north [masked:DEPLOY_TOKEN]"),
    expect.stringContaining("[masked:DEPLOY_TOKEN]"),
  ]);
  expect(environment).toContain("REGION=north");
  expect(environment).not.toMatch(/DEPLOY_TOKEN|API_KEY|BASE_URL|HOLDFAST_(TOKEN|HOME|URL|DATABASE)|TEMPORAL/);

  const stored = [...readTree(stack.home).values()];
  const shown = JSON.stringify([
    done,
    await listEvents(stack, id),
    stack.model.requests,
    stack.worker.log(),
    stack.server.log(),
  ]);
  expect(stored.some((bytes) => bytes.includes("[masked:DEPLOY_TOKEN]"))).toBe(true);
  expect([shown, ...stored].filter((text) => text.includes(SECRET))).toHaveLength(0);
});

test("an instance runs by its name, and among many calls the user reads only why a secret was withheld", async () => {
  const searches = Array.from({ length: 20 }, (_, index) => ({ name: "glob", args: { pattern: `${index}` } }));
  const stack = await startTestStack({
    script: [{ calls: [...searches, sh("printenv DEPLOY_TOKEN | cat")] }, "Done."],
  });
  const secrets = { DEPLOY_TOKEN: { commands: ["printenv"] } };
  const agent = await stack.client.agents.create({ policy: { default: "allow" }, secrets });
  await stack.client.instances.create({ agent_id: agent.id, name: "prod", secrets: { DEPLOY_TOKEN: SECRET } });

  const { code, stdout, stderr } = await stack.cli(["run", "Deploy", "--agent", "prod"]);
  expect(code).toBe(0);
  expect(stdout + stderr).toContain("The secret DEPLOY_TOKEN was withheld");
  expect(stack.worker.log()).not.toContain("Warning");
});
