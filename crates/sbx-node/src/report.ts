// Generated from docs/report.schema.json. Do not edit; run
// UPDATE_DOCS=1 cargo test -p sbx-cli --test bindings

export interface Changed {
  change: "added" | "modified" | "deleted";
  path: string;
}

/** What it changed in the root, if it was a preview or undoable. */
export interface Changes {
  /** If not, it is staged. */
  applied: boolean;
  count: number;
  /** The first hundred. */
  files: Changed[];
  /** What `sbx diff`, `apply` and `undo` know it by. */
  id: string;
}

export interface Denial {
  /** What else there is to know or to do, if anything. */
  detail?: string | undefined;
  /** The flag that would allow it; empty if none would. */
  fix: string;
  /** The kind of access, such as `write`. */
  kind: string;
  target: string;
}

/** The verdict on the command's text. */
export interface Verdict {
  decision: "allow" | "warn" | "ask" | "deny";
  reason: string;
  /** The ids of the rules that fired, strictest first. */
  rules: string[];
}

/** What confined it. Paths inside the root are relative to it. */
export interface SandboxReport {
  /** Null if no sandbox was built. */
  backend: "namespaces" | "broker" | null;
  /** The caller's variables that the command did not get. */
  dropped_env: string[];
  /** The protections that held. */
  enforced: string[];
  /** The kernel's Landlock ABI, or 0. */
  landlock_abi: number;
  /** What enforced --memory and --max-procs, if either was given. */
  limits: "cgroup" | "supervised" | null;
  /** The files that did not read as they are. */
  masked: string[];
  /** The protections that the host lacks and the caller waived. */
  missing: string[];
  /** The files that were moved out of force. */
  quarantined: string[];
}

export interface SecretUse {
  /** `HOST:PORT`, or `git` for the signatures of commits and tags. */
  host: string;
  /** The secret's name, or `ssh-agent` for a key of the user's agent. */
  name: string;
  requests: number;
}

/** Empty unless it was captured. */
export interface Stream {
  /** Its whole length. */
  bytes: number;
  /** The file that holds all of a truncated stream, for a day. */
  path: string | null;
  /** All of it, or if `truncated` its head and tail. Bytes that are not UTF-8 read as U+FFFD. */
  text: string;
  /** Whether it reached 8 KiB. */
  truncated: boolean;
}

export interface Usage {
  /** User and system time of all its processes. */
  cpu_ms: number;
  /** The peak resident size of its largest process. */
  max_rss_kb: number;
}

/** What became of a run: the output of `sbx run --json`, and the structured result of the MCP tools `shell` and `run_tests`. Fields may be added within a version. */
export interface Report {
  /** What it changed in the root, if it was a preview or undoable. */
  changes?: Changes | null | undefined;
  /** What it was denied, as far as sbx can tell. */
  denials: Denial[];
  /** From its start until no process was left. */
  duration_ms: number;
  /** What went wrong, unless the status is `exited` or `signaled`. */
  error: string | null;
  /** The command's own, if it exited; 126 or 127 if it could not be executed. */
  exit_code: number | null;
  /** The verdict on the command's text. */
  gate: Verdict;
  /** Names the run. Ids sort by time. */
  id: string;
  /** What else the user should know, one line each. */
  notices: string[];
  /** What confined it. Paths inside the root are relative to it. */
  sandbox: SandboxReport;
  /** The secrets that were sent for it. No value is ever recorded. */
  secrets?: SecretUse[] | undefined;
  /** The signal that killed the command, if one did. */
  signal: number | null;
  /** How it ended. */
  status: "exited" | "signaled" | "timed_out" | "cancelled" | "memory_limit" | "process_limit" | "output_limit" | "refused" | "error";
  stderr: Stream;
  stdout: Stream;
  usage: Usage;
  version: 1;
}
