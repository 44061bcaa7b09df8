"""An agent's shell tool, confined by `sbx run --json`.

Try it: python3 shell_tool.py 'echo hello'
"""

import json
import subprocess
import sys
from typing import TypedDict


class Stream(TypedDict):
    text: str
    path: str | None


class Report(TypedDict):
    """The fields of report.schema.json that this tool uses."""

    status: str
    exit_code: int | None
    stdout: Stream
    stderr: Stream
    error: str | None


def run(command: str, root: str, timeout_seconds: int = 120) -> Report:
    """Runs a script in the sandbox. There is a report for every ending, so none raises."""
    options = ["--json", "--non-interactive", f"--root={root}", f"--timeout={timeout_seconds}"]
    done = subprocess.run(
        ["sbx", "run", *options, "-c", command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    if not done.stdout:
        raise RuntimeError(f"sbx gave no report: {done.stderr.decode(errors='replace')}")
    report: Report = json.loads(done.stdout)
    return report


def shell(command: str, root: str) -> str:
    """The tool: returns what the model should read."""
    report = run(command, root)
    ending = (
        f"exit code {report['exit_code']}" if report["status"] == "exited" else report["status"]
    )
    return f"{report['stdout']['text']}{report['stderr']['text']}[{report['error'] or ending}]"


if __name__ == "__main__":
    print(shell(sys.argv[1], root="."))
