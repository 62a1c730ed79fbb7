"""The Unix socket that `hook.pl` writes to: a launch id, the hook's name and a length on one line, then the payload.

It is answered with `ok` and then anything that it should print, and says `printed` if it has.
"""

import asyncio
import re
from contextlib import closing, suppress

from services.terminal.context import Terminal
from shared.errors import TryLater
from shared.topic import Topic

topic = Topic[Terminal]()

_HEADING = re.compile(r"(?P<launch>\S+) (?P<name>\S+) (?P<length>\d+)\n")


@topic.at_start
async def listen(terminal: Terminal) -> None:
    async def receive(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def have_printed(text: str) -> bool:
            with suppress(OSError, RuntimeError):
                writer.write(text.encode())
                writer.write_eof()
                return await reader.readline() == b"printed\n"
            return False

        # With no "ok", the hook spools its payload.
        with closing(writer), suppress(TryLater, OSError, RuntimeError, EOFError):
            heading = _HEADING.fullmatch((await reader.readline()).decode(errors="replace"))
            if heading and (watcher := terminal.watchers.get(heading["launch"])):
                raw = await reader.readexactly(int(heading["length"]))
                await watcher.hearing.read_spool()
                payload = await watcher.hearing.hear_once(heading["name"], raw)
                writer.write(b"ok\n")
                if payload:
                    await watcher.hearing.answer(payload, have_printed)

    server = await asyncio.start_unix_server(receive, terminal.places.hook_socket)
    terminal.cleanup.callback(server.close)
