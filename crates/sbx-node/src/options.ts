/** The options of each call. Most are the flag of `sbx run` with the same name. */

import type { Flags } from "./flags.js";

/** What needs approval. A model may have written the text, so show it as text. */
export interface Question {
  kind: "command" | "host";
  /** The command, the path of a file tool, or the host. */
  subject: string;
  reason: string;
  /** The ids of the gate's rules that fired. */
  rules: string[];
}

/** Only `true` and `"always"` approve. The latter also allows a host for later runs in the root. */
export type Answer = boolean | "always";

export interface PlaceOptions {
  /** The writable tree. By default it is the checkout around the current folder. */
  root?: string | undefined;
  /** Where the command starts, inside the root. */
  cwd?: string | undefined;
  /** The name of a profile, or a TOML file. */
  profile?: string | undefined;
}

/** What a command may do. Times are in seconds. In `env`, `null` passes the caller's own value on. */
export interface PolicyOptions extends PlaceOptions, Flags {}

export interface SwapOptions extends PolicyOptions {
  /** Replace even what has changed in the meantime. */
  force?: boolean | undefined;
}

export interface SandboxOptions extends PolicyOptions {
  noGate?: boolean | undefined;
  yes?: boolean | undefined;
  /** Decides what would otherwise be refused for want of approval. */
  onAsk?: ((question: Question) => Answer | Promise<Answer>) | undefined;
  session?: string | undefined;
  maxSteps?: number | undefined;
  maxSeconds?: number | undefined;
  maxCost?: number | string | undefined;
  cost?: number | string | undefined;
}

export interface Abortable {
  /** Kills the run. The call rejects with the signal's reason once no process is left. */
  signal?: AbortSignal | undefined;
}

export interface StreamOptions extends Abortable {
  /** The input, which is empty by default. */
  stdin?: string | Uint8Array | AsyncIterable<string | Uint8Array> | undefined;
  /**
   * Gets the output as it comes, and holds the command up while its promise is pending. The
   * report's `stdout` and `stderr` are then empty.
   */
  onOutput?: ((stream: "stdout" | "stderr", data: Uint8Array) => unknown) | undefined;
  explain?: boolean | undefined;
}

/** The options of a run in a sandbox of its own. */
export interface RunOptions extends SandboxOptions, StreamOptions {
  preview?: boolean | undefined;
}

/** The options of one run in a kept sandbox. */
export interface CallOptions extends StreamOptions {
  /** From the root. By default it is where the last script ended. */
  cwd?: string | undefined;
  /** Variables for this run alone. */
  env?: Readonly<Record<string, string>> | undefined;
  timeout?: number | string | undefined;
  noGate?: boolean | undefined;
}

export interface ToolOptions extends Abortable {
  /** From 1 to 3600, and 120 by default. */
  timeoutSeconds?: number | undefined;
}
