"""One JSON object a line. Pass facts as `extra`."""

import json
import logging
import re
from asyncio import CancelledError
from contextvars import ContextVar
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from pathlib import Path

SERVICE: ContextVar[str | None] = ContextVar("service", default=None)
FILE_BYTES = 5_000_000

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}
# Telegram's token is in the URL of every call, and in the text of some of its library's errors.
_BOT_TOKEN = r"(?<=/bot)\d+(?::|%3A)[\w-]+|(?<!\d)\d{5,}:[\w-]{30,}"
_CREDENTIALS = re.compile(rf"bla?_[0-9a-f]{{48}}|blh_[\w=-]+|(?<=://)[^/@\s]+(?=@)|{_BOT_TOKEN}")


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "at": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": SERVICE.get(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return _CREDENTIALS.sub("***", json.dumps(line, default=str))


def _matters(record: logging.LogRecord) -> bool:
    """At a stop, uvicorn logs a traceback for each open stream, and uvloop a warning for each TLS connection."""
    return not (record.exc_info and record.exc_info[0] is CancelledError) and "eof_received()" not in str(record.msg)


def configure(file: Path, to_stderr: bool) -> None:
    handlers: list[logging.Handler] = [RotatingFileHandler(file, maxBytes=FILE_BYTES, backupCount=1)]
    handlers += [logging.StreamHandler()] if to_stderr else []
    for handler in handlers:
        handler.setFormatter(JsonLines())
        handler.addFilter(_matters)
    logging.raiseExceptions = False  # A full disk must not be reported once for every line.
    logging.basicConfig(level=logging.WARNING, handlers=handlers, force=True)
    for package in ("httpx", "telegram"):  # Below this they log each URL, and another library may lower the root's.
        logging.getLogger(package).setLevel(logging.WARNING)
    for package in ("backline", "services", "shared"):
        logging.getLogger(package).setLevel(logging.INFO)
