/** A kept sandbox. */

import { randomUUID } from "node:crypto";
import { isAbsolute } from "node:path";

import * as args from "./arguments.js";
import { launch, swap, unlessFailed } from "./commands.js";
import { SbxError } from "./error.js";
import type { CallOptions, SandboxOptions, ToolOptions } from "./options.js";
import { call, resultOf } from "./process.js";
import type { Changes, Report } from "./report.js";

const CLOSED = "this sandbox has been closed; open another";

/** Some lines of a file. */
export interface Page {
  text: string;
  /** The `offset` of the next page, if there is more. */
  next_offset: number | null;
  /** Whether this is what a command would read in place of the file. */
  masked: boolean;
}

/** A file that was written. */
export interface Written {
  path: string;
  bytes: number;
  notices: string[];
}

/** The paths below a folder, from the root. Those of folders end in a slash. */
export interface Listing {
  entries: string[];
  truncated: boolean;
}

/** One replacement. `old` must match exactly once. */
export interface Edit {
  old: string;
  new: string;
}

/**
 * Runs that share temp files, a loopback and background jobs, and file tools for their root.
 *
 * The sandbox starts with the first run. It ends with {@link close}, or when this process dies.
 */
export class Sandbox implements AsyncDisposable {
  /** The calls that are under way, which end with the sandbox. */
  #calls: Map<AbortController, Promise<unknown>> | undefined = new Map();
  readonly #options: SandboxOptions;
  readonly #folder: string;

  /**
   * @param id The id of its session, as `sbx ps` and `sbx log` show it.
   * @param root The real path of the root.
   */
  private constructor(
    readonly id: string,
    readonly root: string,
    options: SandboxOptions,
    folder: string,
  ) {
    this.#options = { ...options, session: id, root };
    this.#folder = folder;
  }

  /** Checks the options, and finds the root. */
  static async open(options: SandboxOptions = {}): Promise<Sandbox> {
    args.checkNames(options, args.SANDBOX);
    const [session, folder] = [options.session ?? `node-${randomUUID()}`, process.cwd()];
    const words = ["tool", ...args.flags({ ...options, session }, args.SANDBOX)];
    const { root } = resultOf(await call<{ root: number[] }>(words, { folder }));
    return new Sandbox(session, Buffer.from(root).toString(), options, folder);
  }

  /** Runs a program, with no shell. */
  async run(argv: readonly string[], options: CallOptions = {}): Promise<Report> {
    return this.#launch(args.program(argv), options);
  }

  /** Runs a bash script. Its folder and exported variables carry over to the next run. */
  async shell(script: string, options: CallOptions = {}): Promise<Report> {
    return this.#launch(args.script(script), options);
  }

  /**
   * Runs a model's script as the MCP tool `shell` does. Unlike with {@link shell}, the review
   * applies, and the script may ask `onAsk` for more access.
   */
  async agentShell(command: string, options: ToolOptions = {}): Promise<Report> {
    return this.#runTool("shell", { command }, options);
  }

  /** Runs the configured test command, or else that of cargo, npm, pytest, go or make. */
  async runTests(extra: readonly string[] = [], options: ToolOptions = {}): Promise<Report> {
    return this.#runTool("run_tests", { args: extra }, options);
  }

  /** Reads lines of a text file in the root, as a command would see it. */
  async readFile(path: string, lines: { offset?: number; limit?: number } = {}): Promise<Page> {
    return this.#useFile("read_file", { ...lines, path });
  }

  /** Creates or replaces a file in the root, unless that is masked or protected. */
  async writeFile(path: string, content: string): Promise<Written> {
    return this.#useFile("write_file", { path, content });
  }

  /** Makes all of the edits, or none. */
  async editFile(path: string, edits: readonly Edit[]): Promise<Written> {
    return this.#useFile("edit_file", { path, edits });
  }

  /** Lists a folder of the root and what is below it. */
  async listFiles(path: string = "."): Promise<Listing> {
    return this.#useFile("list_files", { path });
  }

  /** Takes back a change, by default the latest, if the sandbox is `undoable`. */
  async undo(id?: string, options: { force?: boolean } = {}): Promise<Changes> {
    const policy = Object.entries(this.#options).filter(([name]) => name in args.POLICY);
    return swap("undo", id, { ...Object.fromEntries(policy), ...options }, this.#folder);
  }

  /** Kills all that runs in the sandbox, and returns notices, such as what was quarantined. */
  async close(): Promise<string[]> {
    const calls = this.#calls;
    if (!calls) return [];
    this.#calls = undefined;
    for (const controller of calls.keys()) controller.abort(new SbxError(CLOSED));
    await Promise.allSettled(calls.values());
    const { result } = await call<{ notices: string[]; failures: string[] }>([
      "stop",
      "--",
      this.id,
    ]);
    if (result?.failures.length) throw new SbxError(result.failures.join("; "));
    return result?.notices ?? [];
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  #launch(command: string[], given: CallOptions): Promise<Report> {
    args.checkNames(given, args.CALL);
    const { env = {}, ...rest } = given;
    const own: CallOptions = Object.fromEntries(
      Object.entries(rest).filter(([, it]) => it !== undefined),
    );
    const exported = args
      .variables(env)
      .flatMap(([name, it]) => ["--export", name, args.word("env", it)]);
    if (own.cwd !== undefined && !isAbsolute(own.cwd)) own.cwd = `${this.root}/${own.cwd}`;
    return this.#track(own.signal, (signal) =>
      launch(
        ["--keep", ...exported, ...command],
        { ...this.#options, ...own, signal },
        this.#folder,
      ),
    );
  }

  async #runTool(tool: string, input: object, options: ToolOptions): Promise<Report> {
    args.checkNames(options, args.TOOL);
    const timed = { ...input, timeout_seconds: options.timeoutSeconds };
    return unlessFailed(await this.#call<Report>(tool, timed, options.signal));
  }

  async #useFile<T extends object>(tool: string, input: object): Promise<T> {
    const result = await this.#call<T | Report>(tool, input);
    if ("status" in result) throw new SbxError(result.error ?? "refused", result);
    return result;
  }

  async #call<T>(tool: string, input: object, given?: AbortSignal): Promise<T> {
    const { onAsk } = this.#options;
    const flags = [...(onAsk ? ["--can-ask"] : []), ...args.flags(this.#options, args.SANDBOX)];
    const words = ["tool", ...flags, "--", tool, JSON.stringify(input)];
    return resultOf(
      await this.#track(given, (signal) => call<T>(words, { folder: this.#folder, onAsk, signal })),
    );
  }

  async #track<T>(
    given: AbortSignal | undefined,
    start: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const [calls, controller] = [this.#calls, new AbortController()];
    if (!calls) throw new SbxError(CLOSED);
    const result = start(given ? AbortSignal.any([given, controller.signal]) : controller.signal);
    calls.set(controller, result);
    return result.finally(() => calls.delete(controller));
  }
}
