"""The Unix socket that `hook.pl` writes to: a launch id on one line, then the payload."""

import asyncio
from contextlib import closing, suppress

from services.terminal.context import Terminal
from shared.errors import TryLater
from shared.topic import Topic

topic = Topic[Terminal]()


@topic.at_start
async def listen(terminal: Terminal) -> None:
    async def receive(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # With no "ok", the hook spools its payload.
        with closing(writer), suppress(TryLater, OSError, RuntimeError):
            launch_id, _, payload = (await reader.read()).partition(b"\n")
            if watcher := terminal.watchers.get(launch_id.decode(errors="replace")):
                await watcher.read_spool()
                await watcher.hear(payload)
                writer.write(b"ok\n")

    server = await asyncio.start_unix_server(receive, terminal.places.hook_socket)
    terminal.cleanup.callback(server.close)
