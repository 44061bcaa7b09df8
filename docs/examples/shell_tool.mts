// An agent's shell tool, confined by `sbx run --json`.
//
// Try it: tsc --module nodenext shell_tool.mts && node shell_tool.mjs 'echo hello'

import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";

interface Stream {
  text: string;
  path: string | null;
}

/** The fields of report.schema.json that this tool uses. */
export interface Report {
  status: string;
  exit_code: number | null;
  stdout: Stream;
  stderr: Stream;
  error: string | null;
}

/** Runs a script in the sandbox. There is a report for every ending, so none rejects. */
export function run(command: string, root: string, timeoutSeconds = 120): Promise<Report> {
  const options = ["--json", "--non-interactive", `--root=${root}`, `--timeout=${timeoutSeconds}`];
  return new Promise((resolve, reject) => {
    const sbx = execFile("sbx", ["run", ...options, "-c", command], (error, stdout) => {
      try {
        resolve(JSON.parse(stdout) as Report);
      } catch (cause) {
        reject(new Error("sbx gave no report", { cause: error ?? cause }));
      }
    });
    sbx.stdin?.end();
  });
}

/** The tool: returns what the model should read. */
export async function shell(command: string, root: string): Promise<string> {
  const report = await run(command, root);
  const ending = report.status === "exited" ? `exit code ${report.exit_code}` : report.status;
  return `${report.stdout.text}${report.stderr.text}[${report.error ?? ending}]`;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  console.log(await shell(process.argv[2] ?? "", "."));
}
