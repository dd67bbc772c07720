import { userInfo } from "node:os";
import { join } from "node:path";

const IN_USER_HOME = [
  ".holdfast",
  // Keys and password stores
  ".ssh .gnupg .password-store .pki .1password .local/share/keyrings .config/op .config/sops Library/Keychains",
  // Clouds and clusters
  ".aws .azure .oci .kube .docker .colima .orbstack .config/gcloud .config/containers .config/doctl .config/rclone",
  ".terraform.d .terraformrc .pulumi/credentials.json .vault-token .s3cfg .boto .fly .config/temporalio",
  // Source hosts, registries and databases
  ".netrc .git-credentials .config/git/credentials .config/gh .config/glab-cli .config/hub .npmrc .yarnrc.yml .pypirc",
  ".cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml .gradle/gradle.properties",
  ".cache/huggingface/token .pgpass .my.cnf",
  // Other agents
  ".claude .claude.json .codex .cursor .gemini .config/github-copilot .local/share/opencode",
  // People export keys in these
  ".env .bashrc .bash_profile .profile .zshrc .zshenv .zprofile .config/fish .bash_history .zsh_history",
  // Browsers
  ".mozilla .config/google-chrome .config/chromium Library/Cookies",
]
  .flatMap((line) => line.split(" "))
  .concat("Library/Application Support/Google", "Library/Application Support/Firefox");

/** Where services listen. A read-only mount does not stop a connection to a socket. */
const ON_LINUX = [
  "/run",
  "/var/run",
  "/var/tmp",
  "/var/snap",
  "/var/lib/lxd",
  "/var/lib/incus",
  "/mnt/wsl",
  "/mnt/wslg",
];

/** The usual places of credentials, and of sockets that would act for a command. */
export function privatePathsOf(environment: Readonly<Record<string, string>>): string[] {
  const userHomes = [environment.HOME, accountHome()].flatMap((directory) => directory || []);
  return [
    ...userHomes.flatMap((directory) => IN_USER_HOME.map((name) => join(directory, name))),
    ...(process.platform === "linux" ? ON_LINUX : []),
    ...[environment.SSH_AUTH_SOCK, environment.XDG_RUNTIME_DIR].flatMap((path) => path || []),
  ];
}

/** A container's user may have no account. */
export function accountHome(): string | undefined {
  try {
    return userInfo().homedir;
  } catch {
    return undefined;
  }
}
