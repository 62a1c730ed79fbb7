"""One JSON object a line on standard error. Pass facts as `extra`."""

import json
import logging
import re
from asyncio import CancelledError
from datetime import UTC, datetime

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}
_CREDENTIALS = re.compile(r"bla?_[0-9a-f]{48}|(?<=://)[^/@\s]+(?=@)")


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "at": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return _CREDENTIALS.sub("***", json.dumps(line, default=str))


def _is_not_a_cancellation(record: logging.LogRecord) -> bool:
    """uvicorn logs a traceback for each stream that is still open when the hub stops."""
    return not (record.exc_info and record.exc_info[0] is CancelledError)


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    handler.addFilter(_is_not_a_cancellation)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("backline", "services", "shared"):
        logging.getLogger(package).setLevel(logging.INFO)
