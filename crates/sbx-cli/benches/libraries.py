"""What a call through the Python library costs, beside the command line. See docs/performance.md."""

import asyncio
import statistics
import subprocess
import time

import sbx_sandbox
from sbx_sandbox import aio


async def main() -> None:
    line = [sbx_sandbox.find_binary(), "run", "--json", "--", "true"]
    times: dict[str, list[float]] = {"command line": [], "blocking": [], "asyncio": []}
    for _ in range(300):
        marks = [time.perf_counter()]
        subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, check=True)  # noqa: ASYNC221
        marks.append(time.perf_counter())
        sbx_sandbox.run(["true"])
        marks.append(time.perf_counter())
        await aio.run(["true"])
        marks.append(time.perf_counter())
        for taken, start, end in zip(times.values(), marks, marks[1:]):
            taken.append(end - start)
    for name, taken in times.items():
        print(f"{name}: {statistics.median(taken) * 1e3:.2f} ms")


asyncio.run(main())
