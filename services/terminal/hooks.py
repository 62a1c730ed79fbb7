"""The Unix socket that `hook.pl` writes to: a launch id and a length on one line, then the payload.

It is answered with `ok` and then anything that it should print, and says `printed` if it has.
"""

import asyncio
from contextlib import closing, suppress

from services.terminal.context import Terminal
from shared.errors import TryLater
from shared.topic import Topic

topic = Topic[Terminal]()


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
            launch_id, _, length = (await reader.readline()).decode(errors="replace").strip().partition(" ")
            if (watcher := terminal.watchers.get(launch_id)) and length.isdecimal():
                raw = await reader.readexactly(int(length))
                await watcher.hearing.read_spool()
                payload = await watcher.hear(raw)
                writer.write(b"ok\n")
                if payload:
                    await watcher.hearing.answer(payload, have_printed)

    server = await asyncio.start_unix_server(receive, terminal.places.hook_socket)
    terminal.cleanup.callback(server.close)
