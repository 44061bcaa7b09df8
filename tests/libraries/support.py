import contextlib
import subprocess
import time
import uuid
from pathlib import Path

SECRET = "s3cr3t-canary"
STAGE = Path(__file__).parent.parent
# The gate asks about this. Outside a repository it does nothing.
ASKED = "touch asked; git gc --prune=now"


def host(*argv, **options):
    """The output of an unconfined command, which must succeed."""
    done = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wait_until(condition):
    """The limit only turns a hang into a failure."""
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end, "gave up waiting"
        time.sleep(0.01)


class Sleeper:
    """A process that leaves its session and ignores SIGTERM."""

    def __init__(self):
        self.marker = uuid.uuid4().hex
        self.script = (
            f"setsid sh -c 'trap \"\" TERM; sleep 600; :' {self.marker} > /dev/null 2>&1 &"
        )

    def is_alive(self):
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if self.marker.encode() in path.read_bytes().split(b"\0"):
                    return True
        return False
