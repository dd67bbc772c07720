// Every bound that a user can meet. docs/reference/limits.md is generated from the values and comments below.
// Workflows, the page and the supervisor load this file, so it imports nothing.
const KIB = 1024;
const MIB = 1024 * KIB;
const GIB = 1024 * MIB;
const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const DAY_MS = 24 * HOUR_MS;
const DAY_SECONDS = DAY_MS / 1000;

export const LIMITS = {
  /** Executions */
  executions: {
    /** A user's message. A longer one is refused. */
    messageChars: 8_000_000,
    /** A user's message as its event repeats it. A longer one keeps its head and tail. */
    echoedMessageChars: 20_000,
    /** Attachments of one execution, which must also fit the request body. More are refused. */
    attachments: 20,
    /** The comment on a decision. A longer one is refused. */
    commentChars: 10_000,
    /** A path, repository address or ref in a request. Past it, `invalid_request`. */
    locationChars: 4096,
    /** A value in a request's `environment`, or an instance's variable or secret. Past it, `invalid_request`. */
    variableChars: 65_536,
    /** An output schema (draft 6, 7, 2019-09 or 2020-12, no `$ref` to another document). Past it, `invalid_request`. */
    outputSchemaChars: 100_000,
    /** Reminders to hand over structured output. Then the execution fails with `invalid_output`. */
    outputReminders: 2,
    /** Model requests of one execution, unless `limits.max_steps` is set. Then it ends with `step_limit`. */
    defaultSteps: 1000,
    /** A call's arguments. Past it, the call is refused and the model is told. */
    argumentChars: 8_000_000,
    /** Levels of nesting in a call's arguments, and so in a structured result. Past it, the call is refused and the model is told. */
    argumentDepth: 40, // LangChain reads no stored message of over 50.
    /** Values in a call's arguments. With more, the call is refused and the model is told. */
    argumentValues: 100_000,
    /** Calls in one reply. The rest do not run, and the model is told. */
    callsPerReply: 256,
    /** Levels of nesting in JSON from a model, an engine or an MCP server. What lies deeper is replaced by a note. */
    jsonDepth: 128,
    /** A result as the model reads it. A longer one keeps its head and tail; file tools stop a little short of it. */
    resultChars: 40_000,
    /** The start of a long result that `read_output` can page. The rest is dropped. */
    keptResultChars: 32_000_000,
    /** The latest calls in an execution's `tool_calls`. The rest are paged. */
    shownCalls: 100,
    /** Arguments and output in `tool_calls`, each cut to head and tail. An approval always shows the whole. */
    shownCallChars: 4000,
    /** Rounds of identical calls with identical results. From then on the model is warned. */
    repeatsBeforeWarning: 5,
    /** Rounds of identical calls with identical results. Then the execution is terminated with `loop_detected`. */
    repeatsBeforeStop: 10,
    /** Turns at once on a worker (`HOLDFAST_MAX_CONCURRENT_ACTIVITIES`). The next waits, and says so. */
    concurrentTurns: 64,
    /** Turns in a row that die, or end in a long wait for the model, without progress. Then the execution fails with the last cause or `recovery_exhausted`. */
    stalledTurns: 8,
    /** The wait for a locked workspace (`workspaceLockTimeoutMs`). Then the execution fails with `workspace_locked`. */
    workspaceLockMs: 15 * MINUTE_MS,
  },

  /** Questions */
  questions: {
    /** A question that the agent asks. A longer one is refused, and the model is told. The answer is a comment. */
    textChars: 20_000,
    /** The answers that a question suggests. With more it is refused, and the model is told. */
    options: 50,
    /** Each of those. With a longer one the question is refused, and the model is told. */
    optionChars: 2000,
  },

  /** Approvals */
  approvals: {
    /** Entries in `changed_paths`. The explanation gives the true count. */
    changedPaths: 1000,
    /** The agent's words that are kept with a call. Longer ones keep their head and tail. */
    rationaleChars: 2000,
    /** How long calls approved together may lack a worker. Then those not yet started are checked for drift again. */
    unattendedMs: MINUTE_MS,
    /** Programs and scripts followed from a command. The approval says that the rest is not covered. */
    followedPrograms: 2000,
    /** Levels of scripts followed from a command. The approval says that the rest is not covered. */
    followedDepth: 8,
    /** The start of a script that is read for what it runs. The rest is not followed. */
    scriptBytes: 256 * KIB,
    /** Files of a program's package that an approval covers. The rest are not covered. */
    packageFiles: 2000,
    /** Refs of one checkout or merge that an approval covers, and pushed refs that it shows. The rest are left out. */
    refs: 20,
    /** The time for one git command that inspects a call. Past it, an approval says that the rest is not covered, and a preset asks. */
    gitQueryMs: 5000,
    /** The output of that git command. Past it, an approval says that the rest is not covered, and a preset asks. */
    gitAnswerBytes: 32 * MIB,
    /** Entries in an approval's lists of earlier calls, changed programs and pushed refs. The rest are counted. */
    listEntries: 20,
    /** One entry of those lists. A longer one is shortened. */
    listEntryChars: 4000,
    /** Changed files whose content an approval shows. The rest are only listed. */
    quotedFiles: 5,
  },

  /** Agent files */
  agents: {
    /** An agent, policy, MCP, prices or `--output-schema` file, or a plugin's `package.json`. A larger one is refused. */
    fileBytes: MIB,
    /** Levels of nesting in an agent, policy or MCP file. A deeper one is refused, naming the file. */
    fileDepth: 64,
    /** YAML aliases in such a file. With more, it is refused, naming the line. */
    fileAliases: 2000,
    /** Aliases of one anchor, fewer where it holds aliases itself. With more, the file is refused. */
    anchorAliases: 100,
    /** An agent's `name`. Past it, the definition is refused. */
    nameChars: 200,
    /** The `model` of an agent or a request. A longer one is refused. */
    modelChars: 200,
    /** An agent's `instructions`. Past it, the definition is refused. */
    instructionsChars: 200_000,
    /** A sub-agent's `description`. Past it, the definition is refused. */
    descriptionChars: 2000,
    /** The highest `limits.max_wall_seconds`. Past it, the definition is refused. */
    wallSeconds: 366 * DAY_SECONDS,
    /** The highest `limits.command_timeout_seconds`. Past it, the definition is refused. */
    commandTimeoutSeconds: 7 * DAY_SECONDS,
    /** Commands in `setup`. Past it, the definition is refused. */
    setupCommands: 100,
    /** One command in `setup`. Past it, the definition is refused. */
    setupCommandChars: 20_000,
    /** Directories in `skills`. Past it, the definition is refused. */
    skillDirectories: 100,
    /** Entries in each of a secret's `commands` and `servers`. Past it, the definition is refused. */
    secretReceivers: 100,
  },

  /** Sandbox */
  sandbox: {
    /** Paths in each of `sandbox.hidden` and `sandbox.read_only`. Past it, the definition is refused. */
    paths: 100,
    /** One of those paths. Past it, the definition is refused. */
    pathChars: 1000,
    /** Entries in `sandbox.hosts`. Past it, the definition is refused. */
    hosts: 1000,
    /** Allowed hosts, and refused ones, that an execution's audit trail names. Connections to more are only counted. */
    auditedHosts: 500,
    /** Connections that an execution's commands have open through the proxy. More are closed at once. */
    connections: 1024,
    /** For the proxy to look a host up, and then to connect. Past it, the connection fails. */
    connectMs: 15_000,
    /** One of the user's files that names a package mirror or holds certificates. A larger one is not read. */
    settingsBytes: 4 * 1024 * 1024,
    /** Credential files that a sandbox hides. With more, commands that run unasked are refused, saying what to do. */
    hiddenFiles: 500, // Each is a mount.
    /** Nested repositories that a sandbox protects. The rest stay writable. */
    repositories: 100, // Each costs several mounts.
  },

  /** Policy */
  policy: {
    /** Rules in each of `allow`, `ask` and `deny`. Past it, the policy does not load. */
    rules: 1000,
    /** One rule. Past it, the policy does not load. */
    ruleChars: 1000,
    /** A rule's examples of each kind. Past it, the policy does not load. */
    examples: 50,
    /** A rule's `reason`. Past it, the policy does not load. */
    reasonChars: 500,
    /** The highest `approvers`. Past it, the policy does not load. */
    approvers: 10,
    /** The highest `approval_ttl_seconds`. Past it, the policy does not load. */
    approvalTtlSeconds: 366 * DAY_SECONDS,
    /** Rules that "always allow" stores for one call. A call that needs more gets no offer. */
    suggestedRules: 10,
    /** Commands in one call for which "always allow" is offered. With more, there is no offer. */
    suggestedCommands: 100,
    /** A command that policy reads. A longer one counts as not parsing, and no rule allows it. */
    commandChars: 1_000_000, // Parsing is synchronous, so this and the next three keep the event loop moving.
    /** Syntax nodes of a command, which is several thousand words or about a hundred `cd`s. With more, it counts as not parsing. */
    commandNodes: 20_000,
    /** Levels of wrappers and substitutions in a command. With more, it counts as not parsing. */
    commandDepth: 16,
    /** A command's length times its number of `$(`, `${` and like openings. Past it, it counts as not parsing. */
    scannedChars: 200_000_000, // The parser may scan to the end from each opening.
    /** A word of a command that is followed as a path. A longer one is not checked against path rules. */
    pathChars: 1024,
    /** The length of a command's paths, in each directory that it may be in, times the path rules. Past it, the command asks. */
    comparedChars: 4_000_000,
    /** Directories that a command may be in; each `cd` doubles them. The rest are not checked against path rules, and without a sandbox a preset asks. */
    directories: 16,
  },

  /** What a preset looks at for one command */
  presets: {
    /** Files. With more, the command asks. */
    files: 50_000,
    /** Searches and git commands, times the directories that they may run in. With more, the command asks. */
    trials: 200,
    /** A program for `sed`, `awk` or `jq`. A longer one does not count as only reading. */
    filterChars: 2000,
    /** Words that braces expand to. With more, the command asks. */
    braceWords: 1000,
    /** Git objects. With more, the command asks. */
    gitObjects: 20,
    /** A trial run of a search, which shows whether it matches in a secret. Past it, the command asks. */
    searchMs: 10_000,
    /** The names that such a trial finds. Past it, the command asks. */
    searchOutputBytes: 4 * MIB,
    /** The start of a named file that is searched for a private key. The rest is judged by name. */
    namedFileBytes: 32 * MIB,
    /** The same for a file that the command searches or diffs. The rest is judged by name. */
    searchedFileBytes: 64 * KIB,
    /** Files of a git diff that are searched for a private key. The rest are judged by name. */
    diffFiles: 2000,
  },

  /** Models */
  models: {
    /** Attempts at one model request. Then `model_unavailable`. */
    attempts: 10,
    /** Attempts where nothing answers at the address. Then `model_unavailable`. */
    unreachableAttempts: 5,
    /** Connecting to the model's server. Then it counts as nothing answering. */
    connectMs: 10_000,
    /** All waits between attempts, unless the provider names them. Then `model_unavailable`. During a longer wait, other runs may use the directory. */
    totalWaitMs: 15 * MINUTE_MS,
    /** All waits between attempts where the provider names them, as at a rate limit. Then `model_unavailable`, with the wait asked for. */
    askedWaitMs: 25 * 60 * MINUTE_MS, // A daily quota lifts within it.
    /** A wait between attempts. From this length on, the run takes no worker slot meanwhile. */
    longWaitMs: 5000,
    /** Silence from the model. Then the attempt is dropped and made again. */
    silenceMs: 5 * MINUTE_MS,
    /** A reply over Messages of a model that is not Claude (`max_output_tokens`). It is cut off; its last call is not run. */
    outputTokens: 32_000, // The protocol needs a limit, and no catalogue has this model's.
    /** The same, where the server refuses that many. */
    fallbackOutputTokens: 8192,
    /** The stream of one reply. Past it, `model_rejected`. */
    streamBytes: 64 * MIB, // More than any model's longest reply, with the framing of each token.
    /** Lines in that stream that are not events. With more, `model_rejected`. */
    strayLines: 50_000,
    /** Nodes in a tool's schema. With more, the tool is left out, with a notice. */
    schemaNodes: 4000,
    /** Levels in a tool's schema. With more, the tool is left out, with a notice. */
    schemaDepth: 32,
    /** Tools over Chat Completions. The last MCP tools are left out, with a notice. */
    chatTools: 128,
    /** A PNG, JPEG, GIF or WebP image. A larger one is named by its path, refused by `read_file`, or left out of an MCP result. */
    imageBytes: 3.75 * MIB, // 5 MiB in base64, the most that Anthropic accepts.
    /** Steps without a reported cost under `max_cost_usd`. Then `cost_limit`. */
    unpricedSteps: 5, // Cursor's bill lags, so one step without a cost proves nothing.
    /** A provider's error text. A longer one is shortened. */
    errorChars: 500,
    /** A request to the scripted model. Past it, 413. */
    scriptedRequestBytes: 32 * MIB,
  },

  /** Prompt */
  prompt: {
    /** Each `AGENTS.md` or `CLAUDE.md`, and a skill that the user calls. The model gets the start and is told to read the rest. */
    agentsFileBytes: 64 * KIB,
    /** Skills in the model's index. The rest are not listed, and the user can still call them. */
    skills: 100,
    /** Folders of each directory that are searched for skills. The rest are not listed. */
    skillFolders: 1000,
    /** The start of `SKILL.md` in which its name and description are looked for. The rest is not read. */
    skillHeadBytes: 16 * KIB,
    /** A skill's name. A longer one is cut. */
    skillNameChars: 64,
    /** A skill's description. A longer one is cut. */
    skillDescriptionChars: 1024,
    /** Files in the status of git. The rest are counted. */
    changedFiles: 40,
    /** The latest commits that are named. */
    commits: 5,
    /** Allow rules that are named, and as many ask and deny rules. The rest are counted. */
    rules: 100,
  },

  /** Built-in engine */
  builtInEngine: {
    /** An attached PDF that is shown in the message. The model gets the path of a larger one, for `read_file`. */
    pdfBytes: 16 * MIB,
    /** The conversation's share of the model's window. Then, or if the provider refuses it, the older part is summarised and kept whole under `/.holdfast/history`. */
    windowPercent: 80,
    /** The window assumed for a model whose own is unknown (`context_window`). */
    defaultWindowTokens: 128_000,
    /** Tries in one step to fit a prompt, by a summary or by cutting a message (kept whole under `/.holdfast/messages`). Then `context_overflow`. */
    overflowRemedies: 6,
    /** The task as a summary repeats it, or a twentieth of the conversation if that is more. It keeps its head and tail. */
    summaryTaskChars: 4000,
    /** Retries after an empty reply or a call written as text; a reply cut off while thinking gets one. Then `model_rejected`. */
    missedReplies: 2,
    /** Replies in a row that are continued after the output limit cut them off. Then `model_rejected`. */
    continuations: 5,
    /** The wait for another process's lock on a checkpoint file. Then the turn is tried again. */
    checkpointLockMs: 1000,
  },

  /** External engines */
  externalEngines: {
    /** The time to start an ACP agent or Cursor (`agentResolveTimeoutMs`). Then `engine_stalled`, and the turn is tried again. */
    startMs: 2 * MINUTE_MS,
    /** Its silence while no call runs (`cursorStreamStallTimeoutMs`). Then `engine_stalled`, and the turn is tried again. */
    silenceMs: 3 * MINUTE_MS,
    /** The newest results in one prompt. Older ones are left out, and the prompt names a file that holds them all. */
    results: 200,
    /** The newest results that a prompt gives whole. Older ones are cut, and that file holds them whole. */
    fullResultsChars: 160_000,
    /** What a prompt keeps of such an older result. */
    cutResultChars: 300,
    /** Images from results in one prompt. The oldest are left out. */
    images: 20,
    /** All images of one prompt, in base64. The oldest are left out. */
    encodedImagesBytes: 16 * MIB, // ACP's SDK takes a message of 32 MiB, and Anthropic a request of 32 MB.
    /** Model requests after a hold or pause (Cursor, listed ACP agents). Then the prompt is cancelled; none of their calls runs. */
    stepsAfterHold: 2, // One to learn that the turn is to end, and one to end it.
    /** Failed model requests in a row (opencode, Claude Code). Then `model_unavailable`, and the turn is tried again. */
    failedRequests: 4,
    /** Calls of a cut-off prompt whose repeat is recognised later. A repeat of an older one is a new call. */
    interruptedCalls: 200,
    /** An MCP request to the bridge. Past it, 413. */
    bridgeRequestBytes: 32 * MIB,
    /** A model request of opencode or Claude Code. Past it, 413. */
    relayRequestBytes: 64 * MIB,
    /** What an engine says in one step. Past it, `model_rejected`. */
    messageChars: 8_000_000,
    /** All that an ACP agent sends in one step. Past it, `engine_failed`. */
    stepOutputBytes: 256 * MIB,
    /** The lines in that. With more, `engine_failed`. */
    stepOutputLines: 500_000,
    /** An ACP agent's time to exit after its prompt, and again after SIGTERM. Then its process group is killed. */
    exitMs: 5000,
  },

  /** Plugins */
  plugins: {
    /** Entries in each of `plugins` and `required_harnesses` in `config.yaml`. Past it, the file is invalid. */
    listed: 100,
    /** A plugin's name or path in `config.yaml`. Past it, the file is invalid. */
    nameChars: 1000,
    /** Harnesses of one plugin. Past it, `invalid_plugin`. */
    harnesses: 20,
    /** Model patterns of one harness. Past it, `invalid_plugin`. */
    models: 100,
    /** A harness's id. A longer one is refused. */
    harnessIdChars: 64,
    /** The name of a harness's activity. A longer one is refused. */
    activityNameChars: 100,
    /** Importing, creating and booting an adapter. Then `plugin_load_failed`; the next execution tries again. */
    loadMs: 2 * MINUTE_MS,
    /** An adapter's return from an aborted turn or `releaseSession` (then `harness.breach` is logged) or `shutdown` (then it is reported). Nothing waits longer. */
    stopMs: 20_000,
    /** An adapter's error, as it is quoted. A longer one is cut. */
    errorChars: 2000,
    /** One check of the contract kit (`deadlineMs`). Then it fails and says what it was waiting for. */
    defaultCheckMs: MINUTE_MS,
    /** The highest `deadlineMs`. A higher one is refused. */
    checkMs: HOUR_MS,
  },

  /** Shell commands */
  shell: {
    /** A command's text, which may hold no NUL. A longer one is refused, and the model is told to write a file. */
    commandBytes: 120 * KIB, // Linux refuses an argument of 128 KiB.
    /** A command's time (`limits.command_timeout_seconds`). Then SIGTERM, and the call fails with its output so far. */
    defaultTimeoutSeconds: 1800,
    /** A background command's time, unless `limits.command_timeout_seconds` is set. Then SIGTERM, and the model is told. */
    backgroundTimeoutSeconds: DAY_SECONDS,
    /** Background commands of one execution at once. One more is refused, and the model is told to wait or stop one. */
    backgroundCommands: 16,
    /** Output of a background command that comes with the news of its end, unless in a `wait`. `read_output` pages the rest. */
    notedOutputChars: 8000,
    /** One `wait`. A longer one is refused. */
    waitSeconds: 31 * DAY_SECONDS,
    /** A command's time to end after SIGTERM. Then SIGKILL. */
    termGraceMs: 1500,
    /** Output that the model reads at once: a third from the start, the rest from the end. `read_output` pages what is kept. */
    shownOutputBytes: 36_000, // Leaves room for remarks within `executions.resultChars`.
    /** The start of a command's output that is kept. What lies between it and the end is dropped. */
    keptHeadBytes: 15 * MIB,
    /** The end of a longer output, which is kept as well. */
    keptTailBytes: MIB,
    /** Output of one call that is streamed live. Then one notice; the end comes with the result. */
    streamedBytes: 256 * KIB,
    /** Output after a command's shell has exited. Later output is read and dropped. */
    trailingOutputMs: 100, // The output of `> >(tee log)` trails the exit.
    /** The shortest secret that is masked. A shorter one is shown. */
    shortestSecretChars: 4, // Masking less would mangle ordinary text, and so give the value away.
    /** The shortest provider key that is masked. A shorter one is shown. */
    shortestProviderKeyChars: 8, // Local servers take any key, and people give them words such as `test`.
  },

  /** File tools */
  files: {
    /** A file that is read, written or searched. For a larger one the model is told to use a command; `grep` counts those it skips. */
    fileBytes: 32 * MIB,
    /** Lines on a `read_file` page, unless the call says otherwise. The page says how to get the next. */
    defaultReadLines: 2000,
    /** A path. A longer one is refused. */
    pathChars: 4096,
    /** Symbolic links followed in one path. With more, the call is refused. */
    links: 40,
    /** A glob pattern. A longer one is refused. */
    patternChars: 1000,
    /** The text that `grep` looks for. A longer one is refused. */
    searchTextChars: 10_000,
    /** Entries that `ls` lists. The rest are cut, with a note. */
    lsEntries: 1000,
    /** Paths that `glob` lists. The rest are cut, with a note. */
    globPaths: 1000,
    /** Results of `grep`, unless the call sets `max_count`. The rest are cut, with a note. */
    defaultGrepResults: 500,
    /** A matching line in `grep`. Of a longer one, the part around the match is shown. */
    grepLineChars: 400,
    /** One `glob` or `grep`. Then it returns what it has found, with a note. */
    searchMs: MINUTE_MS,
    /** Files in a folder that `delete` saves first. With more, it waits for a person. */
    savedFiles: 10_000,
    /** The size of such a folder. Past it, `delete` waits for a person. */
    savedBytes: 256 * MIB,
    /** Files searched for a written file's other hard links. Past it, those names keep the old content. */
    hardLinkSearchFiles: 100_000,
  },

  /** MCP servers */
  mcp: {
    /** Servers of an agent. An agent file with more is refused; otherwise the rest are left out, with a notice. */
    servers: 64,
    /** Tools of one server. The rest are left out, with a notice. */
    tools: 256,
    /** A tool's description. A longer one is cut. */
    descriptionChars: 4000,
    /** Connecting to a server (`connect_timeout_seconds`). Then the turn goes on without it, with a notice. */
    defaultConnectSeconds: 30,
    /** One call (`timeout_seconds`). Then the model gets an error; the call is not repeated. */
    defaultCallSeconds: 60,
    /** The highest value of those two settings. Past it, the definition is refused. */
    timeoutSeconds: DAY_SECONDS,
    /** A message from a server. Past it, the call fails and the connection is made again. */
    messageBytes: 16 * MIB,
    /** All that a server sends between two calls, or before the first. Past it, the call fails and the connection is made again. */
    outputBytes: 128 * MIB,
    /** The lines in that. With more, the call fails and the connection is made again. */
    outputLines: 50_000,
    /** Images in one result. The rest are left out, and the model is told. */
    images: 8,
    /** Workspace files checked for changes to a server's code. With more, they count as changed and the call asks. */
    watchedFiles: 500_000,
    /** Servers that a worker keeps running for waiting executions. The oldest is ended, and started again when needed. */
    keptServers: 16,
    /** How long such a server is kept. Then it is ended, and started again when needed. */
    keptMs: 30 * MINUTE_MS,
  },

  /** Fetching from the web */
  webFetch: {
    /** The URL of a `web_fetch`. Past it, the model gets an error. */
    urlChars: 8192,
    /** One fetch. Then the model gets an error. */
    timeoutMs: 30_000,
    /** Redirects of one fetch. With more, the model gets an error. */
    redirects: 5,
    /** A fetched body, after decompression. The rest is cut, and the model is told. */
    bodyBytes: 2 * MIB,
    /** Levels of nesting in fetched HTML. Deeper text is left out. */
    htmlDepth: 200,
  },

  /** Checking a schema, or converting a fetched page */
  jobs: {
    /** The time that it may hold up other work. Then it starts again in a process of its own. */
    inlineMs: 50,
    /** Such processes of one worker or control plane. The next waits. */
    processes: 4,
    /** The CPU time of that process. Then the schema or call is refused, or the fetch fails. */
    cpuSeconds: 5,
    /** Its whole time, on a busy machine. Then the schema or call is refused, or the fetch fails. */
    timeoutMs: 2 * MINUTE_MS,
    /** The heap of that process. Then the schema or call is refused, or the fetch fails. */
    heapMb: 512,
  },

  /** Extensions */
  extensions: {
    /** A package. A larger one is refused, and nothing is stored. */
    packageBytes: 256 * KIB,
    /** Files in a package. With more, it is refused. */
    packageFiles: 64,
    /** A path in a package. With a longer one, it is refused. */
    pathChars: 200,
    /** Tools of one extension. With more, it is refused. */
    tools: 16,
    /** Panels of one extension. With more, it is refused. */
    panels: 4,
    /** An input or config schema. A longer one is refused. */
    schemaChars: 8000,
    /** Levels in such a schema. A deeper one is refused. */
    schemaDepth: 8,
    /** An extension's configuration. A longer one is refused. */
    configChars: 8000,
    /** Extensions of a session, or of an agent. More are refused until one is deleted. */
    perOwner: 16,
    /** Revisions that one execution holds. Then `define_extension` fails. */
    revisions: 128,
    /** The heap of one run (`heap_mb` in the manifest). Past it, the call fails. */
    defaultHeapMb: 256,
    /** The highest `heap_mb`. Past it, the manifest is refused. */
    heapMb: 1024,
    /** Memory outside the heap, on Linux. Past it, allocation fails. */
    offHeapMb: 768,
    /** The CPU time of one run (`cpu_seconds` in the manifest). Then the call fails. */
    defaultCpuSeconds: 30,
    /** The highest `cpu_seconds`. Past it, the manifest is refused. */
    cpuSeconds: 300,
    /** One run (`wall_seconds` in the manifest, and at most `command_timeout_seconds`). Then the call fails. A turn has one run at a time. */
    defaultWallSeconds: 60,
    /** The highest `wall_seconds`. Past it, the manifest is refused. */
    wallSeconds: 600,
    /** What one run prints. Past it, the call fails. */
    printedBytes: MIB,
    /** What the model reads of that. More is shortened. */
    shownPrintedChars: 8000,
    /** The result of one run. Past it, the call fails. */
    resultBytes: MIB,
    /** Requests to the workspace in one run. With more, the call fails. */
    workspaceRequests: 20_000,
    /** The result of one run and the files that it writes, together. Past it, the call fails. */
    sentBytes: 32 * MIB,
    /** One file in an extension's empty working directory, which may hold any number. Past it, the write fails. */
    scratchFileBytes: 64 * MIB,
    /** Changed lines in the diff of an extension's file. With more, the whole file is shown. */
    diffLines: 500,
    /** The wait for a stopped extension's processes. Then 409, and calls to it stay barred. */
    stopMs: 15_000,
    /** The time a panel takes to draw. Then it shows the failure. */
    panelDrawMs: 10_000,
    /** A panel's drawing. Past it, the panel shows the failure. */
    panelChars: 200_000,
    /** Nodes in a panel's drawing. With more, the panel shows the failure. */
    panelNodes: 5000,
    /** Levels in a panel's drawing. With more, the panel shows the failure. */
    panelDepth: 16,
    /** The latest calls that a panel is given, shortened as in `tool_calls`. Older ones are left out. */
    panelCalls: 50,
  },

  /** Workspace */
  workspace: {
    /** A file in a snapshot. A change to a larger one is seen, but not shown, forked, patched or (but for a rename) discarded, and `delete` waits for a person. */
    storedFileBytes: 64 * MIB,
    /** New or changed files in one snapshot. With more, `snapshot_failed`, before anything is copied. */
    snapshotFiles: 500_000,
    /** The size of those files. Past it, `snapshot_failed`, before anything is copied. */
    snapshotBytes: 4 * GIB,
    /** `.git/info/exclude`, or a `.gitignore` above the workspace. A larger one is read as empty. */
    ignoreFileBytes: MIB,
    /** One rule of an ignore file. A longer one is passed over. */
    ignoreRuleChars: 4096,
    /** Cloning a workspace. Then `clone_failed`. */
    cloneMs: 30 * MINUTE_MS,
    /** One run of git on snapshots. Then it is killed, and the snapshot or request fails. */
    gitMs: 10 * MINUTE_MS,
    /** The same for a question to the workspace's own repository, such as which files it tracks. */
    repositoryQueryMs: 30_000,
    /** A run of git that has a FIFO among its files, such as one that is held open. Then `snapshot_failed` names it. */
    fifoMs: 15_000,
    /** The wait for a turn to stop by itself at a cancel or a time limit. Then the execution ends without it. */
    stopTurnMs: 10_000,
  },

  /** Review */
  review: {
    /** One file's diff. A longer one is cut and marked `omitted`. */
    fileDiffChars: 524_288,
    /** The same for an ignored file that was there before. */
    ignoredFileDiffChars: 65_536,
    /** A file that is diffed as text. A larger one counts as binary. */
    textFileBytes: 8 * MIB,
    /** One page of a diff. Past it, the page ends early, with a cursor. */
    diffPageBytes: 32 * MIB,
    /** A session's patch, or any other output of git. Past it, `too_large`. */
    patchBytes: 256 * MIB,
    /** Paths named in one keep, discard or diff. Past it, `invalid_request`. */
    paths: 10_000,
    /** Silence from the process that is making a discard. Then it counts as dead, and turns and other discards go on. */
    discardSilenceMs: 10_000,
    /** A client's wait for a keep, discard or undo. Then `unreachable`; the work goes on. */
    decisionMs: 5 * MINUTE_MS,
    /** Nested repositories searched for commits that a discard leaves. The rest are not mentioned. */
    searchedRepositories: 50,
    /** Commits searched in each of them. The rest are not mentioned. */
    searchedCommits: 1000,
    /** Discarded paths looked for in each of them. The rest are not mentioned. */
    searchedPaths: 500,
    /** The conversation as retold to a fork whose engine state cannot be copied. It keeps its head and tail. */
    retoldChars: 40_000,
  },

  /** API */
  api: {
    /** A request body. Past it, 413 `too_large`. */
    bodyBytes: 16 * MIB,
    /** Levels of nesting in a request body. Past it, 400 `invalid_request`. */
    bodyDepth: 64,
    /** Keys and items in a request body. Past it, 400 `invalid_request`, before the body is parsed. */
    bodyValues: 50_000,
    /** The text of a search, or of one filter. Past it, 400 `invalid_request`. */
    searchChars: 1000,
    /** Words of a search that are found in any order. More are looked for as one phrase. */
    searchWords: 8,
    /** The time for a request's headers. Then 408. */
    headersMs: 20_000,
    /** The time for a request's body, besides what its size earns it. Then 408 `request_timeout`. */
    bodyGraceMs: 10_000,
    /** Each part of a body of this size earns it one more second, up to five minutes in all. */
    slowestBodyBytes: 16 * KIB,
    /** A body, reply or batch of events that the bounds on memory below never hold up. */
    smallBytes: 64 * KIB,
    /** The bodies of one token's requests that are under way. Past it, 429 `rate_limited`. */
    tokenBodiesBytes: 48 * MIB,
    /** The same for all tokens together. */
    allBodiesBytes: 96 * MIB,
    /** The `detail` of an error. A longer one keeps its head and tail. */
    problemChars: 4000,
    /** How long a client may take nothing of a reply or stream. Then it is dropped, and can resume a stream of events. */
    unreadMs: 30_000,
    /** Replies and events that clients have not taken yet. Past it, a stream waits and a read gets 429 `rate_limited`. */
    unreadBytes: 32 * MIB,
    /** A reply up to this size is held up only by twice that amount. */
    ordinaryReplyBytes: MIB,
    /** How long a client may take nothing while others wait for that room. Then it is dropped. */
    crowdedUnreadMs: 2000,
    /** Open streams of one token. Past it, 429 `rate_limited`. */
    tokenStreams: 1000,
    /** The same for all tokens together. */
    allStreams: 2000,
    /** Open connections. With more, the one that has been idle longest is closed. */
    connections: 4000,
    /** Unanswered requests on one connection. With more, it is closed. */
    pipelinedRequests: 64,
    /** Items on a page, unless the request sets `limit`. The rest follow by cursor. */
    defaultPageItems: 50,
    /** The highest `limit`. Past it, 400 `invalid_request`. */
    pageItems: 1000,
    /** A page of a list. Past it, the page ends early, with a cursor. */
    pageChars: 32_000_000,
    /** A page of a call's output, unless the request asks for another size. The rest is on later pages. */
    defaultOutputPageBytes: 64 * KIB,
    /** The largest such page. Past it, 400 `invalid_request`. */
    outputPageBytes: MIB,
    /** An `Idempotency-Key`. Past it, 400 `invalid_request`. */
    idempotencyKeyChars: 255,
    /** A token's name. Past it, 400 `invalid_request`. */
    tokenNameChars: 100,
    /** An instance's variables and secrets together. Past it, 413 `too_large`. */
    instanceValuesBytes: 128 * KIB, // The system limits a command's environment and arguments together.
    /** Allowed hosts in `config.yaml`. With more, the control plane does not start, and names the line. */
    allowedHosts: 100,
    /** The client's wait for an answer to begin (`timeoutMs`). Then `unreachable`. */
    clientAnswerMs: 2 * MINUTE_MS,
    /** Silence on the client's event stream (`silenceMs`). Then it reconnects. */
    clientSilenceMs: 45_000,
  },

  /** Single sign-on */
  signIn: {
    /** The hours that a sign-in lasts, unless `session_hours` is set. Then the person signs in again. */
    defaultSessionHours: 12,
    /** The highest `session_hours`. Past it, `invalid_config`. */
    sessionHours: 720,
    /** How long after a sign-in has ended its role holds for the person's schedules and chat buttons. */
    standingMs: 30 * 24 * 3_600_000,
    /** A person's name. Past it, `sign_in_failed`. */
    nameChars: 254,
    /** The groups of one role, or the scopes. Past it, `invalid_config`. */
    words: 1000,
    /** A group, scope, claim or client id. Past it, `invalid_config`. */
    wordChars: 1000,
    /** The time for the provider's answer. Then `sign_in_failed`. */
    providerMs: 15_000,
  },

  /** Request rates */
  rates: {
    /** Requests a second with one token, at each control plane. Past it, 429 `rate_limited`. */
    tokenPerSecond: 500,
    /** Requests that a token may send at once before that rate applies. */
    tokenBurst: 3000,
    /** Requests a second without a token from one address, probes apart. Past it, 429 `rate_limited`. */
    addressPerSecond: 100,
    /** Requests that an address may send at once before that rate applies. */
    addressBurst: 1000,
    /** Wrong tokens a second from one address. Past it, 429 `too_many_guesses`; valid tokens still work. */
    guessesPerSecond: 1,
    /** Wrong tokens that an address may send at once before that rate applies. */
    guessBurst: 60,
    /** Tokens, and addresses, whose rate is counted. With more, the one that has been quiet longest starts afresh. */
    rememberedClients: 10_000,
  },

  /** Webhooks */
  webhooks: {
    /** Receivers in `config.yaml`. With more, the control plane does not start, and names the line. */
    receivers: 20,
    /** One try at a delivery. Then it is tried again. */
    attemptMs: 15_000,
    /** Deliveries at once to one receiver. The next waits. */
    concurrentDeliveries: 4,
    /** How long a delivery is retried. Then it is dropped, and logged as `outbox.given_up`. */
    retryForMs: DAY_MS,
    /** Approvals in one notice. The rest are left out. */
    approvals: 20,
    /** One approval in a notice. A longer one is shortened, and says so. */
    messageChars: 4000,
    /** The same for Slack. */
    slackMessageChars: 2900, // Slack refuses a block of over 3000.
    /** The result in a notice. A longer one is shortened, and says so. */
    resultChars: 32_000,
  },

  /** Slack and ntfy */
  chat: {
    /** Topics, and channels, in `config.yaml`. With more, the control plane does not start, and names the line. */
    receivers: 100,
    /** A call with its place and the reason why it is held, in ntfy. A longer one is approved on the page. */
    ntfyBytes: 700, // Push services carry 4,000 bytes, in which ntfy puts the text and the buttons twice.
    /** The lines of such a call. A notification shows its buttons even where it hides further lines. */
    ntfyLines: 8,
    /** A result in ntfy. A longer one is cut, and ends in an ellipsis. */
    ntfyResultBytes: 1300,
    /** A call or a result in Slack. A longer call is approved on the page, and a longer result is cut. */
    slackBytes: 2900,
    /** The lines of a call in Slack. With more, it is approved on the page. */
    slackLines: 40,
    /** The age of a signed request from Slack. An older one is refused. */
    signatureAgeMs: 300_000,
    /** The wait between two tries at a delivery. It doubles up to this. */
    longestRetryMs: 60_000,
  },

  /** Command line */
  cli: {
    /** A task, piped input or steering message on standard input. A larger one is refused before anything starts. */
    standardInputBytes: 8 * MIB,
    /** In a script, the wait for the first byte of a pipe that `run` may have inherited. Then it says so, and goes on without; a last `-` waits on. */
    silentPipeMs: 10_000,
    /** The same wait where standard input is a socket, as a parent program leaves it. */
    silentSocketMs: 3000,
    /** The latest messages typed in a directory's conversations, which Up brings back. Older ones are dropped. */
    historyMessages: 100,
    /** A message in that history. A longer one is sent, but not kept for the next start. */
    historyMessageChars: 20_000,
    /** The latest executions that a rejoined conversation shows. Earlier ones are counted; `holdfast watch` shows each. */
    replayedExecutions: 20,
    /** A paragraph, list, table or code block that a conversation draws as Markdown. A longer one is shown as plain text. */
    markdownBlockChars: 16_000,
    /** One `--attach` file; all together must fit the request body in base64. A larger one is refused. */
    attachmentBytes: 11 * MIB,
    /** A `--secret-stdin` value. A larger one is refused. */
    secretBytes: 64 * KIB,
    /** Repeating a submit or decision while the control plane is away. Then it fails; `run` and `watch`, once following, wait on. */
    retryForMs: 30_000,
    /** The first rows of a command's output in the live view. The middle is folded; `holdfast output` shows it. */
    outputHeadRows: 40,
    /** The last rows of that output, which are shown as well. */
    outputTailRows: 10,
    /** Columns in one row of streamed text in a pipe. Then a line break is added. */
    rowColumns: 16_384,
    /** Changed paths on an approval's card. The rest are counted; `--json` has them. */
    changedPaths: 20,
    /** The latest executions searched when `diff`, `keep` or `discard` gets no id. An older one must be named. */
    searchedExecutions: 100,
  },

  /** Inbox */
  inbox: {
    /** Approvals in the list, which is refreshed every second. With more, the count gains a `+` and the newest wait. */
    approvals: 100,
    /** The wait before a new or moved card takes a decision. An earlier key or tap is ignored, and restarts it. */
    steadyMs: 600,
    /** The agent's words on a card. The middle is left out; the call itself is never shortened. */
    rationaleChars: 600,
    /** Changed paths on a card. The rest are counted. */
    changedPaths: 20,
    /** The latest items of a transcript in the page. A button adds as many more. */
    transcriptItems: 150,
    /** A message that is drawn as Markdown. A longer one is shown as plain text. */
    markdownChars: 20_000,
    /** Markdown marks (`*_~[`) in one paragraph. With more, it is shown as plain text. */
    markdownMarks: 400, // The lexer searches the paragraph for each mark's partner, which could freeze the page.
    /** Levels of nesting in Markdown. Deeper text is shown as plain text. */
    markdownDepth: 12,
    /** The last lines of a command's output in the page. A button shows all. */
    outputLines: 12,
    /** The length of those lines together. A button shows all. */
    outputChars: 2000,
    /** What that button loads at a time. */
    outputPageBytes: 64 * KIB,
    /** Files of a diff in the page. A button adds more. */
    diffFiles: 50,
    /** Lines of each file's diff. A button adds more. */
    diffLines: 200,
    /** The latest executions whose diff is in the page. A button adds more. */
    diffExecutions: 3,
    /** Stored agents, and instances, listed for a new task. Name another with the command line or the API. */
    agentChoices: 200,
    /** Desktop notifications each time the page checks for approvals. The others are only counted in the tab's title. */
    notifications: 3,
    /** The text of one notification. A longer one is cut. */
    notificationChars: 200,
  },

  /** Local mode */
  local: {
    /** The log of each process of the local stack. Then it replaces the one older file that is kept. */
    logBytes: 10 * MIB,
    /** The time to start one process. Then the stack is stopped, and the command fails with `stack_failed`. */
    processStartMs: 90_000,
    /** The time to start the whole stack. Then it is stopped, and the command fails with `stack_failed`. */
    stackStartMs: 2 * MINUTE_MS,
    /** Tries at a first start that lost its port. Then the stack is stopped, and the command says why. */
    startAttempts: 3,
    /** The longest pause before a process is restarted, reached by doubling. The next command replaces a stack that cannot start one. */
    restartPauseMs: 10_000,
    /** The time for the control plane and the worker to stop on `holdfast down`. Then SIGKILL. */
    stopMs: 8000,
    /** Fetching the `temporal` program from conda-forge. Then `temporal_missing`, with how to install it. */
    temporalFetchMs: 10 * MINUTE_MS,
  },

  /** Store */
  store: {
    /** The wait for SQLite's write lock. Then `store_busy`, and a turn is tried again. */
    sqliteLockMs: 5 * MINUTE_MS,
    /** Postgres connections of one process for reading. More work queues for one. */
    postgresReadConnections: 3,
    /** Postgres connections of one process for writing. More work queues for one. */
    postgresWriteConnections: 7,
    /** The wait for Postgres before a read or transaction begins. Then `store_busy` (503); a turn is retried, never failed. */
    postgresWaitMs: 10_000,
    /** Idle time inside a transaction. Then Postgres ends it, with `store_busy`. */
    postgresIdleMs: 10_000, // A frozen process holds its locks no longer than this.
    /** One Postgres query. Then `store_busy`. */
    postgresQueryMs: 2 * MINUTE_MS,
    /** The wait for the bucket to answer, or to go on answering, in each of five tries. Then `store_busy`. */
    bucketRequestMs: 2 * MINUTE_MS,
  },

  /** Fleet */
  fleet: {
    /** The time without a heartbeat from a turn (`heartbeatTimeoutMs`). Then its worker counts as dead, and it is tried again. */
    heartbeatMs: 8000,
    /** A host's absence (`hostTimeoutMs`). Then its managed sessions move, and its running calls become unknown. */
    hostAbsenceMs: MINUTE_MS,
    /** A session's own file (attachment, engine state) that other hosts get. A larger one stays on its host. */
    sharedFileBytes: 64 * MIB,
    /** The last unsaved calls that are named when a session moves. The rest are not named. */
    unsavedCalls: 20,
    /** Each of those calls, as it is named. A longer one is cut. */
    unsavedCallChars: 200,
    /** The wait for the session's host to take a discard. Then `conflict`, and nothing has changed. */
    discardStartMs: 10_000,
    /** The wait for that host to finish it. Then `unreachable`, and it is safe to send again. */
    discardFinishMs: 4 * MINUTE_MS,
    /** How long a worker is listed after it was last seen. Then its row is deleted. */
    workerRecordMs: 7 * DAY_MS,
  },

  /** Schedules */
  schedules: {
    /** Schedules in an org. Past it, 409 `conflict`. */
    perOrg: 200,
    /** A schedule's name. Past it, 400 `invalid_request`. */
    nameChars: 63,
    /** A schedule's expression. Past it, 400 `invalid_request`. */
    cronChars: 200,
    /** Open runs of a schedule with `overlap: allow`. Then the run that is due is skipped. */
    openRuns: 10,
    /** How late a time missed while Temporal was down is still made up for. An older one is dropped. */
    catchUpMs: HOUR_MS,
    /** The latest runs that a schedule lists. Older ones are left out. */
    shownRuns: 10,
  },

  /** Operations */
  operations: {
    /** The wait for Temporal when the control plane starts. Then it exits with `temporal_unreachable`. */
    temporalWaitMs: 10_000,
    /** Requests in flight when the control plane stops. Then their connections are closed. */
    serverStopMs: 2000,
    /** The shutdown of `holdfast worker`, its adapters included. Then it exits. */
    workerStopMs: 4000, // With Temporal out of reach, a worker could wait for ever to report its turns.
    /** A backup's wait for the store's write lock. Then `store_busy`, and no backup is left. */
    backupLockMs: MINUTE_MS,
    /** The highest `retention_days`. Past it, the file is invalid. */
    retentionDays: 36_500,
    /** The pause between sweeps for retention. A session that is due stays until the next. */
    retentionDelayMs: 10 * MINUTE_MS,
    /** The delay of counters in `/metrics`. A worker that is killed loses that much. */
    metricsDelayMs: 2000,
    /** A readiness probe's wait for the store. Then 503. */
    readinessMs: 3000,
    /** Log lines that wait for a full disk. Later ones are dropped until there is room. */
    unwrittenLogBytes: MIB,
  },
};
