"""What an agent is given of its memory at each turn."""

from collections.abc import Sequence

from services.bots.memory.tables import Memory

ALWAYS = ("user", "pref")
MATCHES = 5
NOTE_SECONDS = 30 * 86400
LONGEST_LINE = 600
OPENING = "<memory>\nWhat you saved earlier. memory_recall finds more.\n"
CLOSING = "</memory>"


def _line(memory: Memory, longest: int) -> str:
    line = " ".join(f"- {memory.kind} {memory.key}: {memory.text}".split()).replace("</", "< /")
    return (line if len(line) < longest else f"{line[: longest - 2]}…") + "\n"


def memory_block(always: Sequence[Memory], matching: Sequence[Memory], now: float, budget: int) -> str:
    left = budget - len(OPENING) - len(CLOSING)
    longest = min(LONGEST_LINE, left // 2)
    standing = [_line(each, longest) for each in always]
    fresh = [each for each in matching if each.kind != "note" or now - each.updated_at <= NOTE_SECONDS]
    if sum(map(len, standing)) <= left:
        wanted = standing + [_line(each, longest) for each in fresh if each.kind not in ALWAYS][:MATCHES]
    else:  # Some must go, so those that bear on this turn come first.
        wanted = [_line(each, longest // 2) for each in fresh[:2]]
        wanted += [line for each, line in zip(always, standing, strict=True) if each not in fresh[:2]]
    lines = []
    for line in wanted:
        if len(line) <= left:
            lines.append(line)
            left -= len(line)
    return f"{OPENING}{''.join(lines)}{CLOSING}" if lines else ""
