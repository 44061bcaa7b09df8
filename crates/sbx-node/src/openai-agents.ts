/** The shell tool of the OpenAI Agents SDK. */

import type { Shell, ShellAction, ShellOutputResult, ShellResult } from "@openai/agents";

import type { Report } from "./report.js";
import type { Sandbox } from "./sandbox.js";

/** The `shell` of a `shellTool`, which runs a model's commands in a sandbox. */
export class SbxShell implements Shell {
  constructor(private readonly sandbox: Sandbox) {}

  /** Runs the commands in turn, and stops after one that has timed out. */
  async run({ commands, timeoutMs, maxOutputLength }: ShellAction): Promise<ShellResult> {
    const timeoutSeconds = timeoutMs ? Math.min(Math.ceil(timeoutMs / 1000), 3600) : undefined;
    const output: ShellOutputResult[] = [];
    for (const command of commands) {
      const report = await this.sandbox.agentShell(command, { timeoutSeconds });
      output.push({ stdout: report.stdout.text, stderr: errors(report), outcome: outcome(report) });
      if (report.status === "timed_out") break;
    }
    return { output, maxOutputLength };
  }
}

function outcome({ status, exit_code, signal }: Report): ShellOutputResult["outcome"] {
  if (status === "timed_out") return { type: "timeout" };
  if (status === "refused") return { type: "exit", exitCode: 126 };
  if (status === "output_limit") return { type: "exit", exitCode: 125 };
  const own = status === "exited" || status === "error" ? exit_code : null;
  return { type: "exit", exitCode: own ?? 128 + (signal ?? 9) };
}

/** The error output, and then the lines that `sbx run` would have added to it. */
function errors({ stderr: { text }, notices, error }: Report): string {
  const lines = [...notices, ...(error ? [error] : [])].map((line) => `sbx: ${line}\n`).join("");
  return text + (lines && text && !text.endsWith("\n") ? "\n" : "") + lines;
}
