"""The packages and the GitHub Action, as a new user installs them."""

import hashlib
import os
import platform
import re
import shutil
import subprocess

import pytest
from support import SECRET, STAGE, host

MACHINE = platform.machine()
[WHEEL], [ARCHIVE] = (STAGE.glob(f"dist/*{MACHINE}*.{it}") for it in ["whl", "tar.gz"])
[NPM] = STAGE.glob("dist/*.tgz")


def confines(sbx):
    assert "masked by sbx" in host(sbx, "run", "--no-gate", "--", "cat", ".env")
    assert SECRET in host("cat", ".env")


def cannot_be_replaced(sbx, files):
    """A program inside the project is what the next hook runs, unconfined."""
    for file in files:
        before = file.read_bytes()
        script = f"echo >> {file} || rm {file} || mv {file.parent} moved || echo held"
        assert host(sbx, "run", "--no-gate", "-c", script) == "held\n"
        assert file.read_bytes() == before
        assert os.access(file, os.W_OK)


def test_there_is_no_rust():
    assert shutil.which("cargo") is None and os.geteuid() != 0


def test_the_wheel_needs_nothing_else(root):
    host("/usr/bin/python3", "-m", "venv", "--without-pip", ".venv")
    host("pip", "--python", ".venv", "install", "--no-index", WHEEL)
    programs = [root / ".venv/bin" / name for name in ["sbx", "sbx-sandbox"]]
    for program in programs:
        confines(program)
    cannot_be_replaced(programs[1], programs)
    found = host(".venv/bin/python", "-c", "import sbx_sandbox as s; print(s.find_binary())")
    assert found == f"{programs[0]}\n"
    # Only code from glibc 2.17 or earlier is called.
    versions = re.findall(rb"GLIBC_2\.(\d+)", programs[0].read_bytes())
    assert max(map(int, versions)) <= 17


def test_the_program_works_on_the_oldest_glibc(root):
    sbx = STAGE / "sbx-on-old-glibc"
    assert "sysroot/lib64/libc.so.6" in host("env", "LD_TRACE_LOADED_OBJECTS=1", sbx)
    assert " 0 violated, 0 inconclusive" in host(sbx, "verify")
    keep = [sbx, "run", "--session", "old", "--keep", "-c"]
    host(*keep, "export WORD=kept; sleep 600 > /dev/null 2>&1 &")
    assert host(*keep, "echo $WORD") == "kept\n"
    host(sbx, "stop", "old")


def test_the_npm_package_needs_nothing_else(root):
    (root / "package.json").write_text("{}")
    host("npm", "install", "--offline", "--ignore-scripts", NPM)
    modules = root / "node_modules"
    assert [it.name for it in modules.glob("[!.]*")] == ["sbx-sandbox"]
    for name in ["sbx", "sbx-sandbox"]:
        confines(modules / ".bin" / name)
    (modules / ".bin/uname").symlink_to("/bin/false")
    host("npx", "--no-install", "sbx", "run", "--", "true")
    cannot_be_replaced(
        modules / ".bin/sbx", [modules / ".bin/sbx", modules / "sbx-sandbox/dist/index.js"]
    )


def test_the_typescript_library(root):
    report = host("node", "--test", "--test-reporter=tap", STAGE / "libraries/library.test.mjs")
    assert int(re.search(r"# pass (\d+)", report)[1]) > 5


def test_the_debian_package(root):
    architecture = host("dpkg", "--print-architecture").strip()
    host("dpkg-deb", "--extract", *STAGE.glob(f"dist/*_{architecture}.deb"), "../deb")
    confines("../deb/usr/bin/sbx-sandbox")
    assert (root / "../deb/usr/share/man/man1/sbx-run.1.gz").exists()


@pytest.fixture
def action(root):
    """Runs a step of the action as a runner does, in a job that cannot become root."""
    files = {name: str(root.parent / name) for name in ["GITHUB_PATH", "GITHUB_ENV"]}
    env = {**os.environ, **files, "RUNNER_TEMP": str(root.parent)}

    def step(name, **inputs):
        given = {f"INPUT_{key.upper()}": value for key, value in inputs.items()}
        done = subprocess.run(
            [STAGE / "sbx" / name], env=env | given, capture_output=True, text=True, check=False
        )
        if os.path.exists(files["GITHUB_ENV"]):
            env.update(
                it.split("=", 1) for it in (root.parent / "GITHUB_ENV").read_text().splitlines()
            )
        return done.returncode, done.stdout + done.stderr

    return step


def test_the_action_checks_its_archive_and_confines_a_step(action, root):
    assert "check the input sha256" in action("install", archive=str(ARCHIVE), sha256="0" * 64)[1]
    assert (
        "needs the input sha256" in action("install", archive="https://a.example/a", sha256="")[1]
    )
    digest = hashlib.sha256(ARCHIVE.read_bytes()).hexdigest()
    assert action("install", archive=str(ARCHIVE), sha256=digest)[0] == 0

    script = 'echo "$A|$B|$GITHUB_ENV"\ncat ../outside\necho reached'
    options = "--env=A=a b\n\n  --env B=$(c) *\n"
    status, said = action("run", profile="ci", options=options, run=script)
    assert status == 1 and said.startswith("a b|$(c) *|\n") and "reached" not in said
    status, said = action("run", profile="ci", options="--read ../outside", run=script)
    assert (status, said) == (0, "||\noutside\nreached\n")
