"""Reading and pressing keys, on a real tmux server."""

import asyncio
import subprocess
from dataclasses import replace

import pytest

from services.terminal.tmux.control import Control
from services.terminal.tmux.pane import Pane, PaneGone
from tests.support.waiting import eventually

TEXT = "\x1b[2mfaint\x1b[0m ❯\xa0a\\033 \\\\ \\n $HOME é😀\n%end 1 2 1\n" + "wrapped " * 20 + "\n\\"


@pytest.fixture
def tmux(tmp_path):
    def run(*words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", tmp_path / "s", *words]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    (tmp_path / "text").write_text(TEXT)
    run("new-session", "-d", "-c", tmp_path, "/bin/sh", "-c", "cat text; exec sleep 600")
    eventually(lambda: run("capture-pane", "-p").rstrip().endswith("\\"))
    yield run
    run("kill-server")


def with_pane(tmux, check):
    async def run():
        socket, pid = tmux("display-message", "-p", "#{socket_path} #{pane_pid}").split()
        async with asyncio.TaskGroup() as tasks:
            control = Control(socket, None, tasks.create_task, lambda: None, lambda _: None)
            client = await control.connect()
            try:
                await check(Pane(control, "%0", int(pid)))
            finally:
                client.stdin.close()
                await client.wait()

    asyncio.run(run())


def test_a_screen_is_read_as_tmux_prints_it(tmux):
    async def check(pane):
        assert list((await pane.read()).screen.styled) == tmux("capture-pane", "-p", "-e", "-t", "%0").splitlines()
        assert await pane.recent_text(5) == tmux("capture-pane", "-p", "-J", "-S", "-5", "-t", "%0").splitlines()
        gone = Pane(pane.control, "%99", pane.pid)
        for question in (gone.read(), gone.visited_since(0)):
            with pytest.raises(PaneGone):
                await question
        assert not await pane.visited_since(0)
        assert tmux("list-buffers") == ""

    with_pane(tmux, check)


def test_a_key_is_pressed_only_in_the_pane_that_was_seen(tmux):
    async def check(pane):
        seen = (await pane.read()).screen
        pressed = await asyncio.gather(
            pane.press("A", replace(seen, cursor_x=seen.cursor_x + 1)),
            Pane(pane.control, pane.id, pane.pid + 1).press("B", seen),
            Pane(pane.control, "%99", pane.pid).press("C", seen),
            pane.paste("no-such-buffer", seen),
            pane.press("D", seen),
        )
        assert pressed == [False, False, False, False, True]

    with_pane(tmux, check)
    eventually(lambda: tmux("capture-pane", "-p", "-t", "%0").rstrip().endswith("\\D"))
