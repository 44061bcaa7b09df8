"""The Python library for asyncio."""

import asyncio
import shlex

import pytest
from sbx_sandbox import SbxError, aio
from support import ASKED, Sleeper, wait_until

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("root")]


async def test_more_calls_run_at_once_than_a_pool_has_threads():
    meet = "touch $N.here; until [ $(ls *.here | wc -l) = 8 ]; do sleep 0.05; done; echo $N"
    async with aio.Sandbox() as box:
        reports = await asyncio.gather(*(box.shell(meet, env={"N": str(n)}) for n in range(8)))
    assert [int(it["stdout"]["text"]) for it in reports] == list(range(8))


async def test_callbacks_run_on_the_loop():
    loop, seen = asyncio.get_running_loop(), []

    async def note(*arguments):
        seen.append(arguments[-1])
        return asyncio.get_running_loop() is loop

    await aio.shell(f"{ASKED} 2> /dev/null; cat", stdin="data", on_ask=note, on_output=note)
    assert (seen[0]["kind"], seen[1:]) == ("command", [b"data"])
    with pytest.raises(SbxError, match="--memory"):
        await aio.run(["true"], memory="much")


@pytest.mark.parametrize("method", ["fresh", "shell", "agent_shell"])
async def test_cancelling_kills_the_tree(method):
    sleeper = Sleeper()
    async with aio.Sandbox() as box:
        task = asyncio.create_task(getattr(box, method, aio.shell)(f"{sleeper.script} wait"))
        await asyncio.to_thread(wait_until, sleeper.is_alive)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not sleeper.is_alive()
        assert (await box.run(["true"]))["exit_code"] == 0


async def test_cancelling_ends_an_open_question(root):
    asked = asyncio.Event()

    async def ponder(_):
        asked.set()
        await asyncio.Event().wait()

    task = asyncio.create_task(aio.shell(ASKED, on_ask=ponder))
    await asked.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not (root / "asked").exists()


async def test_closing_ends_a_run_that_has_a_sandbox_of_its_own():
    sleeper, box = Sleeper(), aio.Sandbox(on_ask=lambda _: True)
    request = shlex.join(["sbx", "run", "--read", "../outside", "-c", f"{sleeper.script} wait"])
    task = asyncio.create_task(box.agent_shell(request))
    await asyncio.to_thread(wait_until, sleeper.is_alive)
    await box.close()
    assert not sleeper.is_alive()
    with pytest.raises(SbxError, match="closed"):
        await task


async def test_edits_at_the_same_time_all_last(root):
    (root / "file").write_text("abcdefgh")
    async with aio.Sandbox() as box:
        await asyncio.gather(
            *(box.edit_file("file", [{"old": it, "new": it.upper()}]) for it in "abcdefgh")
        )
    assert (root / "file").read_text() == "ABCDEFGH"
