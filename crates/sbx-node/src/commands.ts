/** The commands of sbx that need no kept sandbox. */

import * as args from "./arguments.js";
import { SbxError } from "./error.js";
import type { PlaceOptions, PolicyOptions, RunOptions, SwapOptions } from "./options.js";
import { call, failure, resultOf } from "./process.js";
import type { Changes, Report, Verdict } from "./report.js";

/**
 * Runs a program, with no shell, in a sandbox of its own.
 *
 * Any ending of the command is a report, also a refusal, a timeout and a missing program.
 * @throws SbxError if sbx could not do its job, as for a bad value of an option.
 */
export async function run(argv: readonly string[], options: RunOptions = {}): Promise<Report> {
  return launch(args.program(argv), options);
}

/** Like {@link run}, for a bash script. */
export async function shell(script: string, options: RunOptions = {}): Promise<Report> {
  return launch(args.script(script), options);
}

/** The gate's verdict on a script, or on a program and its arguments. Nothing is executed. */
export async function check(
  command: string | readonly string[],
  options: PlaceOptions = {},
): Promise<Verdict> {
  const words = typeof command === "string" ? args.script(command) : args.program(command);
  return resultOf(
    await call<Verdict>(["check", "--json", ...args.flags(options, args.PLACE), ...words]),
  );
}

/** Takes back the changes of an `undoable` run, by default the root's latest. */
export async function undo(id?: string, options: SwapOptions = {}): Promise<Changes> {
  return swap("undo", id, options);
}

/** Makes the changes of a `preview` real, by default the root's latest. */
export async function apply(id?: string, options: SwapOptions = {}): Promise<Changes> {
  return swap("apply", id, options);
}

/** Drops the changes of a `preview`, by default the root's latest. */
export async function discard(id?: string, options: PolicyOptions = {}): Promise<void> {
  const reply = await call(["discard", ...args.flags(options, args.POLICY), ...named(id)]);
  if (reply.status !== 0) throw failure(reply);
}

/** Calls `sbx run`, whose arguments end with `command`. */
export async function launch(
  command: string[],
  options: RunOptions,
  folder?: string,
): Promise<Report> {
  const flags = args.flags(options, args.RUN);
  const modes = [...(options.onOutput ? [] : ["--json"]), ...(options.onAsk ? ["--can-ask"] : [])];
  const reply = await call<Report>(["run", ...modes, ...flags, ...command], { ...options, folder });
  if (reply.result === undefined) throw failure(reply);
  return unlessFailed(reply.result);
}

/** Returns `report`, unless it says that sbx could not do its job. */
export function unlessFailed(report: Report): Report {
  if (report.status === "error" && report.exit_code === null) {
    throw new SbxError(report.error ?? "sbx has failed", report);
  }
  return report;
}

/** Calls `sbx undo` or `sbx apply`. */
export async function swap(
  action: string,
  id: string | undefined,
  options: SwapOptions,
  folder?: string,
): Promise<Changes> {
  const words = [action, "--json", ...args.flags(options, args.SWAP), ...named(id)];
  return resultOf(await call<Changes>(words, { folder }));
}

function named(id: string | undefined): string[] {
  return id === undefined ? [] : ["--", args.word("id", id)];
}
