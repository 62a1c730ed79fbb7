"""Limits that the command checks too, so they need no pydantic."""

MAX_TEXT_BYTES = 1024 * 1024
TEXT_TOO_LARGE = "A message holds 1 MiB at most; save it to a file and send the path."
PAGE_CHARACTERS = 2_000_000  # A page of messages, posts or entries ends once it holds this much.
