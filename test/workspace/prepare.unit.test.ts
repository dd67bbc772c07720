import * as fs from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { withCancellation } from "../../src/os/cancellation.js";
import { checkUserDirectory, createManagedWorkspace } from "../../src/workspace/prepare.js";
import { commitAll, GIT_ENVIRONMENT, git, sampleWorkspace, writeFiles } from "./sample.js";

function cloneRig() {
  const place = sampleWorkspace({ version: "1" });
  commitAll(place.workspaceDir);
  const dir = join(place.base, "sessions", "ses_1");
  const create = (request) => createManagedWorkspace({ dir, environment: GIT_ENVIRONMENT, ...request });
  return { ...place, repo: place.workspaceDir, dir, create };
}

async function serve(handle) {
  const server = createServer(handle);
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

test("a managed workspace is made once, whoever asks and whatever a crash left", async () => {
  const { dir, repo, create } = cloneRig();
  writeFiles(dirname(dir), { ".ses_1.partial/dead/half": "" });
  await Promise.all([create({ repo }), create({ repo })]);
  fs.writeFileSync(join(dir, "version"), "work");
  await create({ repo });
  expect([fs.readFileSync(join(dir, "version"), "utf8"), git(dir, "status", "--short")]).toEqual(["work", "M version"]);
  expect(fs.readdirSync(dirname(dir))).toEqual(["ses_1"]);
});

test("without a repository the workspace is empty", async () => {
  const { dir, create } = cloneRig();
  await create({});
  expect(fs.readdirSync(dir)).toEqual([]);
});

test("a ref may be a branch, a tag, a commit or a pull request's ref", async () => {
  const { repo, base, create, write } = cloneRig();
  const commit = git(repo, "rev-parse", "HEAD");
  for (const name of ["heads/version", "tags/v1", "pull/1/head"]) git(repo, "update-ref", `refs/${name}`, commit);
  write({ version: "2" });
  commitAll(repo);
  for (const [index, ref] of ["version", "v1", commit, "refs/pull/1/head"].entries()) {
    await create({ repo, ref, dir: join(base, `${index}`) });
    expect(git(join(base, `${index}`), "rev-parse", "HEAD")).toBe(commit);
  }
});

test("an address or a ref is never an option or a program, and a failure leaves no workspace", async () => {
  const { repo, base, dir, create } = cloneRig();
  const touch = `touch ${join(base, "ran")}`;
  const requests = [
    { repo: `--upload-pack=${touch}` },
    { repo: `ext::${touch}` },
    { repo, ref: `--upload-pack=${touch}` },
    { repo, ref: "main:refs/heads/x" },
    { repo, ref: "missing" },
    { repo: join(base, "missing") },
  ];
  for (const request of requests) await expect(create(request)).rejects.toMatchObject({ code: "clone_failed" });
  expect([fs.existsSync(join(base, "ran")), fs.existsSync(dir)]).toEqual([false, false]);
});

test("a server that wants a password gets no prompt, and the message holds no credential", async () => {
  const host = await serve((_, response) => response.writeHead(401, { "www-authenticate": "Basic" }).end());
  for (const user of ["", "s3cret@", "ci:s3cret@"]) {
    const error = await cloneRig()
      .create({ repo: `http://${user}${host}/a.git` })
      .catch((thrown) => thrown);
    expect([error.code, error.message.includes(host), error.message.includes("s3cret")]).toEqual([
      "clone_failed",
      true,
      false,
    ]);
  }
});

test("a token in the address does not stay in the clone", async () => {
  const { repo, dir, create } = cloneRig();
  git(repo, "update-server-info");
  const host = await serve(({ url }, response) =>
    fs.readFile(join(repo, url.split("?")[0]), (error, content) => response.writeHead(error ? 404 : 200).end(content)),
  );
  await create({ repo: `http://ci:s3cret@${host}/.git`, ref: "main" });
  const files = fs.readdirSync(dir, { recursive: true }).filter((path) => fs.statSync(join(dir, path)).isFile());
  expect(files).toContain("version");
  expect(files.filter((path) => fs.readFileSync(join(dir, path)).includes("s3cret"))).toEqual([]);
});

test("a clone that hangs ends when it is cancelled", async () => {
  const cancel = new AbortController();
  const host = await serve(() => cancel.abort(new Error("Cancelled")));
  const cloning = withCancellation(cancel.signal, () => cloneRig().create({ repo: `http://${host}/a.git` }));
  await expect(cloning).rejects.toThrow("Cancelled");
});

test("a user's directory is resolved, or refused with the reason", async () => {
  const { base, home, workspaceDir, at } = sampleWorkspace({ file: "" });
  fs.symlinkSync(workspaceDir, join(base, "alias"));
  fs.mkdirSync(join(home, "sessions"), { recursive: true });
  expect(await checkUserDirectory(join(base, "alias"), home)).toBe(workspaceDir);
  expect(await checkUserDirectory(base, home)).toBe(base);
  const refusals = [
    ["project", "not an absolute path"],
    [at("none"), "does not exist"],
    [at("file"), "not a directory"],
    [join(home, "sessions"), "Holdfast's home"],
    ["/", "root of the file system"],
  ];
  for (const [path, reason] of refusals) {
    const refusal = { code: "invalid_workspace", message: expect.stringContaining(reason) };
    await expect(checkUserDirectory(path, home)).rejects.toMatchObject(refusal);
  }
});
