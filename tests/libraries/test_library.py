"""The blocking Python library."""

import functools
import http.server
import os
import signal
import subprocess
import sys
import threading

import pytest
import sbx_sandbox as sbx
from support import ASKED, SECRET, Sleeper, host, wait_until

pytestmark = pytest.mark.usefixtures("root")


def test_a_run_is_confined_and_reported(sbx_backend):
    probe = "cat .env ../outside"
    report = sbx.shell(probe, no_gate=True)
    assert (report["status"], report["exit_code"]) == ("exited", 1)
    assert (report["sandbox"]["backend"], report["sandbox"]["masked"]) == (sbx_backend, [".env"])
    assert SECRET not in str(report) and "outside\n" not in report["stdout"]["text"]
    allowed = sbx.shell(probe, no_gate=True, unmask=".env", read=["../outside"])
    assert allowed["stdout"]["text"] == host("sh", "-c", probe)


def test_every_ending_of_the_command_is_a_report():
    assert sbx.run(["sleep", "600"], timeout=0.1)["status"] == "timed_out"
    assert sbx.run(["no-such-program"])["exit_code"] == 127
    assert sbx.shell("kill -KILL $$")["signal"] == 9
    assert sbx.shell(ASKED)["status"] == "refused"


def test_text_stays_text():
    words = ["--net=host", "-c", "a b\n$(c) 'd'", "", os.fsdecode(b"\xff"), "\u2028"]
    out = bytearray()
    sbx.run(["printf", "%s|", *words], on_output=lambda _, data: out.extend(data))
    assert bytes(out) == os.fsencode("|".join(words) + "|")
    report = sbx.run(["printenv", "A"], env={"A": "--net=host,b=c"})
    assert report["stdout"]["text"] == "--net=host,b=c\n"
    assert sbx.shell(f"echo {'x' * 300_000} | wc -c")["stdout"]["text"] == "300001\n"


def test_the_command_has_no_way_to_the_library():
    lowest = "import os; print(max(os.dup(0) for _ in range(300)))"
    assert sbx.run(["/usr/bin/python3", "-c", lowest])["stdout"]["text"] == "302\n"


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"allow_hosts": ["a.example"]}, TypeError, "did you mean `allow_host`"),
        ({"no_gate": "false"}, TypeError, "True or False"),
        ({"timeout": [1]}, TypeError, "`timeout` takes"),
        ({"env": ["A=b"]}, TypeError, "map names to values"),
        ({"env": {"A=b": "c"}}, ValueError, "cannot name a variable"),
        ({"read": "a\0--net=host"}, ValueError, "NUL"),
        ({"stdin": 5}, TypeError, "`stdin` must"),
        ({"on_ask": True}, TypeError, "must be a function"),
        ({"timeout": "soon"}, sbx.SbxError, "--timeout"),
        ({"timeout": "soon", "on_output": print}, sbx.SbxError, "--timeout"),
        ({"read": "missing"}, sbx.SbxError, "missing"),
        ({"profile": "none-such"}, sbx.SbxError, "none-such"),
    ],
)
def test_a_bad_option_is_a_clear_error(root, options, kind, message):
    with pytest.raises(kind, match=message):
        sbx.run(["touch", "ran"], **options)
    assert not (root / "ran").exists()


def test_a_script_is_no_argv():
    with pytest.raises(TypeError, match="`shell` takes a script"):
        sbx.run("ls -l")


def test_check_executes_nothing(root):
    assert sbx.check(ASKED)["rules"] == ["C8.6-git-prune-now"]
    assert sbx.check(["ls"])["decision"] == "allow"
    assert not (root / "asked").exists()


def test_input_and_output_flow_together():
    data, out = os.urandom(5 << 20), bytearray()
    sbx.run(["cat"], stdin=data, on_output=lambda _, chunk: out.extend(chunk))
    assert out == data
    assert sbx.run(["true"], stdin=data)["exit_code"] == 0
    assert sbx.run(["cat"], stdin="")["stdout"]["text"] == ""


def test_output_arrives_while_the_command_runs():
    (reader, writer), seen = os.pipe(), []

    def on_output(stream, data):
        seen.append((stream, data))
        if stream == "stdout":
            os.write(writer, b"pong\n")

    with open(reader, "rb") as stdin:
        sbx.shell("echo ping; head -n 1 >&2; exit 1", stdin=stdin, on_output=on_output)
    assert seen == [("stdout", b"ping\n"), ("stderr", b"pong\n")]


@pytest.mark.parametrize(
    ("answer", "runs"), [(True, True), (False, False), ("no", False), (1, False)]
)
def test_only_a_plain_yes_approves(root, answer, runs):
    asked = []
    sbx.shell(ASKED, on_ask=lambda question: asked.append(question) or answer)
    assert [(it["kind"], it["subject"]) for it in asked] == [("command", ASKED)]
    assert (root / "asked").exists() == runs


def test_a_coroutine_is_no_yes(root):
    async def refuse(_):
        return False

    with pytest.raises(TypeError, match="sbx_sandbox.aio"):
        sbx.shell(ASKED, on_ask=refuse)
    assert not (root / "asked").exists()


def test_a_host_is_asked_about_only_with_the_option(root):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=root.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        where = f"localhost:{server.server_port}"
        fetch = ["curl", "-sf", "--noproxy", "", f"http://{where}/outside"]

        def get(answer, **options):
            report = sbx.run(fetch, on_ask=lambda it: it["subject"] == where and answer, **options)
            return report["stdout"]["text"]

        assert get(True) == get(False, ask_hosts=True) == ""
        assert get(True, ask_hosts=True) == host(*fetch) == "outside\n"
        server.shutdown()


def test_an_exception_kills_the_tree():
    sleeper = Sleeper()

    def interrupt(*_):
        wait_until(sleeper.is_alive)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sbx.shell(f"{sleeper.script} echo; wait", on_output=interrupt)
    assert not sleeper.is_alive()


@pytest.mark.parametrize("call", ["sbx.shell(script + ' wait')", "sbx.Sandbox().shell(script)"])
def test_the_callers_death_kills_the_tree(call):
    sleeper = Sleeper()
    # A fork holds on to the caller's descriptors.
    program = f"""if True:
        import os, sys, threading, sbx_sandbox as sbx
        script = sys.argv[1]
        threading.Thread(target=lambda: {call}).start()
        input()
        print(os.fork(), flush=True)
        input()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", program, sleeper.script], **pipes) as caller:
        wait_until(sleeper.is_alive)
        caller.stdin.write(b"\n")
        caller.stdout.readline()
        caller.send_signal(signal.SIGKILL)
        wait_until(lambda: not sleeper.is_alive())
        wait_until(lambda: host("sbx", "ps", "--json") == "[]\n")


def test_a_kept_sandbox_lasts_until_it_is_closed(root):
    sleeper = Sleeper()
    with sbx.Sandbox(env={"A": "a"}) as box:
        box.shell(
            f"{sleeper.script} mkdir sub; cd sub; export B=b; echo c > $TMPDIR/c", env={"D": "x"}
        )
        report = box.shell("pwd; echo $A$B$(cat $TMPDIR/c)$D$E", env={"E": "e"})
        assert report["stdout"]["text"] == f"{root}/sub\nabce\n"
        assert box.run(["pwd"], cwd=".")["stdout"]["text"] == f"{root}\n"
        wait_until(sleeper.is_alive)
    assert not sleeper.is_alive()
    with pytest.raises(sbx.SbxError, match="closed"):
        box.run(["true"])


def test_the_file_tools_are_confined(root):
    with sbx.Sandbox() as box:
        assert box.write_file("a/b.txt", "one\ntwo\n")["bytes"] == 8
        box.edit_file("a/b.txt", [{"old": "two", "new": "three"}])
        assert box.read_file("a/b.txt", offset=1)["text"] == "three\n"
        assert box.list_files("a")["entries"] == ["a/b.txt"]
        assert box.read_file(".env")["masked"] and SECRET not in box.read_file(".env")["text"]
        for call in [lambda: box.read_file("../outside"), lambda: box.write_file(".env", "")]:
            with pytest.raises(sbx.SbxError):
                call()
    assert SECRET in (root / ".env").read_text()


def test_run_tests_finds_the_command(root):
    (root / "Makefile").write_text("test:\n\t@echo passed $(WHAT)\n")
    with sbx.Sandbox() as box:
        assert box.run_tests(["WHAT=all"])["stdout"]["text"] == "passed all\n"


@pytest.mark.parametrize("answer", [True, False])
def test_a_model_can_ask_for_more(answer):
    with sbx.Sandbox(on_ask=lambda it: "read" in it["reason"] and answer) as box:
        assert box.agent_shell("cat ../outside")["exit_code"] == 1
        report = box.agent_shell("sbx-sandbox run --read ../outside -- cat ../outside")
    assert (report["status"], report["stdout"]["text"]) == (
        ("exited", "outside\n") if answer else ("refused", "")
    )


def test_changes_can_be_taken_back(root, sbx_backend):
    (root / "file").write_text("old")
    report = sbx.run(["rm", "file"], undoable=True)
    assert not (root / "file").exists()
    assert sbx.undo(report["changes"]["id"])["files"] == [{"path": "file", "change": "deleted"}]
    with sbx.Sandbox(undoable=True) as box:
        box.shell("echo new > file")
        box.undo()
    assert (root / "file").read_text() == "old"
    with pytest.raises(sbx.SbxError):
        sbx.undo("no-such-run")
    for name, decide in [("dropped", sbx.discard), ("kept", sbx.apply)]:
        sbx.run(["touch", name], preview=True, backend="namespaces")
        decide()
    assert (root / "kept").exists() and not (root / "dropped").exists()
