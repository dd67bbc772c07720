// Where secrets stand: in files, as far as a name or a key's own format can tell, and in a repository's address.

/** `.env.example`, `secrets.sample.yaml`, `env.d.ts`: files that show the form and hold no values. */
const TEMPLATE = /(?:^|[._-])(?:examples?|samples?|template|tmpl|tpl|dist|defaults?|schema)(?:[._-]|$)/;
const PUBLIC = /\.pub$|(?:^|[._-])(?:pub|public|pubkey|publickey)\.(?:key|pem)$/;
const SOURCE_OR_PROSE = /\.(?:[cm]?[jt]sx?|py|rb|go|rs|java|md|rst|html)$/;
/** What editors and people add to the name of a copy. */
const COPY_SUFFIX = /(?:~|[._-](?:bak|backup|old|orig|save|copy|tmp|sw[op]|\d+))+$/;

const alternatives = (patterns: string[]): string => `(?:${patterns.join("|")})`;

const NAMES = new RegExp(
  `^${alternatives([
    String.raw`\.env(?:[._-].*)?|.+\.env|\.envrc|\.flaskenv|\.dev\.vars(?:\..+)?`,
    String.raw`id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][\w-]+)?|ssh_host_\w+_key`,
    // Most `.pem` files are certificates. One that holds a key under another name is told by its content.
    String.raw`.+\.(?:key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx)|.*(?:key|private).*\.pem|secring\.gpg`,
    String.raw`[._]netrc|\.(?:npmrc|pypirc|pgpass|my\.cnf|mylogin\.cnf|htpasswd|git-credentials|dockercfg)`,
    String.raw`\.(?:s3cfg|boto|vault-token|vault[_-]pass(?:word)?(?:\.txt)?|terraformrc|secrets?)`,
    String.raw`\.?(?:credentials|secrets?)(?:\.[\w-]+)?\.(?:json|ya?ml|toml|ini|properties|csv|txt)`,
    String.raw`application_default_credentials\.json|client_secret.*\.json|service[_-]?account(?:[_-]?key)?\.json`,
    String.raw`kubeconfig(?:\.ya?ml)?|.+\.kubeconfig|.+\.tfstate|terraform\.tfvars(?:\.json)?|.*secret.*\.tfvars`,
  ])}$`,
  "s",
);

const PATHS = new RegExp(
  `(?:^|/)${alternatives([
    String.raw`\.ssh/(?!(?:config|known_hosts|authorized_keys)$).+|\.gnupg/.+|\.secrets/.+`,
    String.raw`\.aws/(?:credentials|(?:sso|cli)/cache/.+)|\.azure/.*(?:token|secret|principal).*|\.config/gcloud/.+`,
    String.raw`\.kube/config|\.docker/config\.json|\.config/gh/hosts\.yml|\.config/git/credentials`,
    String.raw`\.(?:gem|cargo)/credentials|\.(?:composer|codex)/auth\.json|\.m2/settings\.xml`,
  ])}$`,
  "s",
);

/** Whether a file of this name usually holds secrets. Letter case does not count. */
export function isCredentialFile(workspaceRelativePath: string): boolean {
  const path = workspaceRelativePath.toLowerCase();
  // No file system takes a longer name, and the patterns backtrack.
  const name = path.slice(path.lastIndexOf("/") + 1).slice(-255);
  if (PUBLIC.test(name) || SOURCE_OR_PROSE.test(name)) return false;
  if (TEMPLATE.test(name) && name !== "application_default_credentials.json") return false;
  return NAMES.test(name) || NAMES.test(name.replace(COPY_SUFFIX, "")) || PATHS.test(path.slice(-1024));
}

const NPM_SETTING = /^(?:$|[#;]|[@a-z][\w@:.[\]-]* *=)/;
const MAY_BE_SECRET = /_auth|token|secret|passw|key|\/\/[^\s/]{0,500}@|[a-z\d]{20}/i;

/**
 * Whether a file with a credential file's name holds no secret after all. Most projects' `.npmrc` has only settings,
 * and their tools go wrong without it.
 */
export const holdsOnlySettings = (path: string, content: Buffer): boolean =>
  /(?:^|\/)\.npmrc$/.test(path) &&
  content
    .toString()
    .split("\n")
    .every((line) => NPM_SETTING.test(line.trim()) && !MAY_BE_SECRET.test(line));

/** A header alone is not a key: code that parses keys has one too. Line breaks may be escaped, as in JSON. */
const PRIVATE_KEY = new RegExp(
  alternatives([
    "BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}(?:[^-]|-(?!---)){0,300}?[A-Za-z0-9+/]{40}",
    String.raw`PuTTY-User-Key-File-\d: [\w@.-]+\r?\nEncryption: `,
    "AGE-SECRET-KEY-1[A-Z0-9]{58}",
  ]),
);
const KEY_MARKERS = ["PRIVATE KEY", "PuTTY-User-Key-File-", "AGE-SECRET-KEY-1"];

/** Whether the content holds a private key in PEM, OpenSSH, OpenPGP, PuTTY or age format. */
export function holdsPrivateKey(content: Buffer): boolean {
  return KEY_MARKERS.some((marker) => content.includes(marker)) && PRIVATE_KEY.test(content.toString("latin1"));
}

const GIT_CONFIG = /(?:^|\/)\.git\/(?:.*\/)?config(?:\.worktree)?$|(?:^|\/)\.git(?:config|modules)$/is;

/** Whether git settings hold a password or token. In an address, a user name as long as a token counts as one. */
export const holdsGitToken = (settings: string): boolean =>
  /:\/\/[^\s/@:]{0,200}:[^\s/@]{1,500}@|https?:\/\/[^\s/@]{20,500}@|(?:extraheader|token|pass|password)[ \t]*=[ \t]*\S/i.test(
    settings,
  );

/** Names the secret that a file holds although its name does not say so. */
export function secretInContent(path: string, content: Buffer): string | undefined {
  if (holdsPrivateKey(content)) return "a private key";
  return GIT_CONFIG.test(path) && holdsGitToken(content.toString()) ? "a password or token" : undefined;
}

/**
 * Over HTTP a token may stand in the user's place, or in the query. Elsewhere the user is part of the address, and
 * only a password is not.
 */
export const withoutCredentials = (repo: string): string =>
  /^https?:/i.test(repo)
    ? repo.replace(/^([^/]*\/\/)[^/]*@/, "$1").replace(/\?.*/s, "")
    : repo.replace(/^([^/]*:\/\/[^/:@]*):[^/]*@/, "$1@");
