// Generated from the option table of sbx-policy. Do not edit; run
// UPDATE_DOCS=1 cargo test -p sbx-cli --test bindings

/** The flags that have a profile key. */
export interface Flags {
  /** Let the command read PATH. */
  read?: string | readonly string[] | undefined;
  /** Let the command change PATH. */
  write?: string | readonly string[] | undefined;
  /** Let the command use the GPUs, through CUDA or ROCm. */
  gpu?: boolean | undefined;
  /** Hide the content of matching files (gitignore syntax). */
  mask?: string | readonly string[] | undefined;
  /** Show matching files as they are. */
  unmask?: string | readonly string[] | undefined;
  /** Make matching files read-only. */
  protect?: string | readonly string[] | undefined;
  /** Let matching protected files change. */
  unprotect?: string | readonly string[] | undefined;
  /** Pass or set a variable, even a secret one. */
  env?: Readonly<Record<string, string | null>> | undefined;
  /** The network [default: off]. */
  net?: "off" | "host" | undefined;
  /** Reach a host through the proxy: example.com, *.example.com, example.com:8080, or @npm, @pypi, @crates, @go, @github. */
  allowHost?: string | readonly string[] | undefined;
  /** Ask about each host that is not allowed, at a terminal or over MCP. */
  askHosts?: boolean | undefined;
  /** Give the command a placeholder for the variable NAME, which becomes the real value in requests to HOST; or @github, @gitlab, @npm, @pypi, @crates. */
  secret?: string | readonly string[] | undefined;
  /** Log in to one host with your SSH agent. */
  allowSsh?: string | readonly string[] | undefined;
  /** Let git sign commits with your SSH key. */
  allowSigning?: boolean | undefined;
  /** Reach one TCP port of the machine's loopback. */
  allowPort?: number | readonly number[] | undefined;
  /** Let programs outside reach one TCP port of the run. */
  publish?: number | readonly number[] | undefined;
  /** Reach one Unix socket outside the sandbox. */
  allowSocket?: string | readonly string[] | undefined;
  /** The time limit: 90, 90s, 5m or none [default: the profile's]. */
  timeout?: string | number | undefined;
  /** The memory of all processes together: 512M, 4G or none. */
  memory?: string | number | undefined;
  /** The number of processes and threads, or none. */
  maxProcs?: string | number | undefined;
  /** auto, namespaces or broker [default: $SBX_BACKEND, else auto]. */
  backend?: string | number | undefined;
  /** Keep what a run replaces in the root, for `sbx undo`. */
  undoable?: boolean | undefined;
  /** Behave as if there were no terminal: never prompt, keep the timeout. */
  nonInteractive?: boolean | undefined;
  /** Run even if this machine lacks the named protection. */
  allowMissing?: string | readonly string[] | undefined;
}

export const SHAPES = {
  read: "list",
  write: "list",
  gpu: "switch",
  mask: "list",
  unmask: "list",
  protect: "list",
  unprotect: "list",
  env: "variables",
  net: "scalar",
  allowHost: "list",
  askHosts: "switch",
  secret: "list",
  allowSsh: "list",
  allowSigning: "switch",
  allowPort: "list",
  publish: "list",
  allowSocket: "list",
  timeout: "scalar",
  memory: "scalar",
  maxProcs: "scalar",
  backend: "scalar",
  undoable: "switch",
  nonInteractive: "switch",
  allowMissing: "list",
} as const;
