/** One call of the program. `crates/sbx-cli/src/caller.rs` describes what passes between the two. */

import { spawn } from "node:child_process";
import type { Socket } from "node:net";
import { machine } from "node:os";
import { resolve } from "node:path";
import { Readable, type Writable } from "node:stream";
import { fileURLToPath } from "node:url";

import { SbxError } from "./error.js";
import type { Question, RunOptions, StreamOptions } from "./options.js";

/** What sbx has said. */
export interface Reply<T> {
  result?: T;
  lines: string[];
  status: number | string | null;
}

export interface Call extends Pick<RunOptions, "stdin" | "onOutput" | "onAsk" | "signal"> {
  folder?: string | undefined;
}

/**
 * The path of the program: `$SBX_BINARY`, or else the one that came with this package.
 * `PATH` is never searched, since other products have a command of the same name.
 */
export function findBinary(): string {
  const bundled = () => fileURLToPath(new URL(`../bin/${machine()}/sbx`, import.meta.url));
  return resolve(process.env["SBX_BINARY"] || bundled());
}

/** The failure, in sbx's words. */
export function failure({ lines, status }: Reply<unknown>): SbxError {
  return new SbxError(lines.join("; ") || `sbx ended with status ${status}`);
}

/** The result, unless sbx has failed. */
export function resultOf<T>(reply: Reply<T>): T {
  if (reply.result === undefined || reply.status === 125) throw failure(reply);
  return reply.result;
}

/** Waits for the process. An abort, or a callback that throws, kills its run first. */
export async function call<T>(words: readonly string[], options: Call = {}): Promise<Reply<T>> {
  const { onAsk, onOutput, signal } = options;
  signal?.throwIfAborted();
  const [binary, input] = [findBinary(), inputOf(options.stdin)];
  const child = spawn(binary, ["--caller", "3"], {
    cwd: options.folder,
    // The command must not get the caller's terminal.
    detached: true,
    stdio: [input ? "pipe" : "ignore", onOutput ? "pipe" : "ignore", "pipe", "pipe"],
  });
  const reply: Reply<T> = { lines: [], status: null };
  const closed = new Promise<Reply<T>["status"]>((done, fail) => {
    child.on("error", (cause) => fail(new SbxError(`cannot start ${binary}: ${cause.message}`)));
    child.on("close", (code, killer) => done(code ?? killer));
  });
  if (child.pid === undefined) await closed;

  const control = child.stdio[3] as Socket;
  const stopped = new AbortController();
  const stop = (reason: unknown): void => {
    stopped.abort(reason);
    for (const stream of child.stdio) stream?.destroy();
  };
  const abort = (): void => stop(signal?.reason);
  signal?.addEventListener("abort", abort);

  const answer = async (question: Question): Promise<void> => {
    const given = await onAsk?.(question);
    control.write(given === "always" ? "always\n" : given === true ? "once\n" : "no\n");
  };
  const receive = (line: string): void => {
    const message = JSON.parse(line) as { result?: T; line?: string; question?: Question };
    if (message.result !== undefined) reply.result = message.result;
    if (message.line !== undefined) reply.lines.push(message.line);
    if (message.question !== undefined) answer(message.question).catch(stop);
  };
  const read = async (name: "stdout" | "stderr"): Promise<void> => {
    for await (const data of child[name] ?? []) {
      if (onOutput) await onOutput(name, data);
      else reply.lines.push(String(data).trim());
    }
  };

  // If sbx has ended, its lines say why.
  control.on("error", ignore);
  onLines(control, (line) => {
    try {
      receive(line);
    } catch (cause) {
      stop(cause);
    }
  });
  const body = Buffer.from(words.map((it) => `${it}\0`).join(""));
  control.write(Buffer.concat([Buffer.from(`${body.length}\n`), body]));
  input?.on("error", stop).pipe((child.stdin as Writable).on("error", ignore));
  const reading = Promise.all([read("stdout"), read("stderr")]).catch(stop);

  reply.status = await closed;
  if (!stopped.signal.aborted) {
    await Promise.race([
      reading,
      new Promise((done) => stopped.signal.addEventListener("abort", done)),
    ]);
  }
  signal?.removeEventListener("abort", abort);
  input?.destroy();
  stopped.signal.throwIfAborted();
  return reply;
}

function inputOf(stdin: StreamOptions["stdin"]): Readable | undefined {
  if (stdin === undefined) return undefined;
  if (typeof stdin === "string" || stdin instanceof Uint8Array) return Readable.from([stdin]);
  if (Symbol.asyncIterator in Object(stdin)) return Readable.from(stdin);
  throw new TypeError("`stdin` must be text, bytes or a stream");
}

/** `readline` would also end a line at U+2028, which JSON may hold as it is. */
function onLines(stream: Readable, handle: (line: string) => void): void {
  let rest = "";
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop() ?? "";
    lines.forEach(handle);
  });
}

function ignore(): void {}
