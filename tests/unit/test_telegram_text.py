"""Rendering, splitting and pacing, checked by the stand-in's own parser."""

import logging
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from services.sources.telegram import pace
from services.sources.telegram.files import safe_name
from services.sources.telegram.rendering import markdown, parts, preformatted, without_markup
from shared.contracts.telegram import SaveChunk
from shared.logs import JsonLines
from tests.support.standin_telegram import TOKEN, parsed


def shown(pieces):
    return "".join("".join(map(parsed, pieces)).split())


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("**a** *b* ~~c~~ `d<e>`", "<b>a</b> <i>b</i> <s>c</s> <code>d&lt;e&gt;</code>"),
        ("# Title\ntext\nmore", "<b>Title</b>\n\ntext\nmore"),
        ("a_b_c, a lone _ and __init__.py & <b>", "a_b_c, a lone _ and __init__.py &amp; &lt;b&gt;"),
        ("- a\n  - b\n- c\n\n3. d\n4. e\n\nend", "• a\n    • b\n• c\n\n3. d\n4. e\n\nend"),
        ("```py\nx < 1\n```", '<pre><code class="language-py">x &lt; 1</code></pre>'),
        ("```\nnever closed", "<pre>never closed</pre>"),
        ("> a\n> > b", "<blockquote>a\n\nb</blockquote>"),
        ("**a `b`**", "<b>a </b><code>b</code>"),
        ("[a](https://example.org/?a=1&b=2)", '<a href="https://example.org/?a=1&amp;b=2">a</a>'),
        ("[the file](src/ä.py) [x](tg://user?id=1)", "the file (src/ä.py) x (tg://user?id=1)"),
        ("[1]: https://example.org", "[1]: https://example.org"),
        ("|a|b|\n|-|-|\n|1|2|", "<pre>|a|b|\n|-|-|\n|1|2|</pre>"),
        ("rm \u202efdp.x\x00", "rm \ufffdfdp.x\ufffd"),
        ("#", "#"),
        ("tap **/stop**, @all_of_you", "tap <code>/stop</code>, <code>@all_of_you</code>"),
        ("/etc/hosts a/b me@example.org https://x.org/a", "/etc/hosts a/b me@example.org https://x.org/a"),
        (f"[a](http://a.{'b' * 2000})", f"a (http://a.{'b' * 2000})"),
        (">" * 60 + " deep", "&gt;" * 60 + " deep"),
    ],
)
def test_markdown_becomes_telegrams_html(text, html):
    assert parts("", markdown(text)) == [html]


def test_emoji_and_a_long_code_block_are_split_whole_and_in_order():
    emoji = "".join(chr(0x1F600 + number % 50) for number in range(3000))
    code = "".join(f"if a<{number:04} && _ > b\n" for number in range(400))[:6000]
    pieces = parts("", markdown(f"{emoji}\n\n```\n{code}\n```"))
    assert 3 <= len(pieces) <= 5 and shown(pieces) == emoji + "".join(code.split())
    assert pieces[-1].startswith("<pre>if a&lt;")


@pytest.mark.parametrize(
    "text", ["[" * 39_000 + " *a*", "*a* " * 4000, "|a" * 500 + "\n" + "|-" * 500 + "\n" + "a\n" * 1000], ids=len
)
def test_markdown_that_would_take_long_or_fill_the_chat_is_shown_as_it_is(text):
    assert "".join(parts("", markdown(text))) == text


def test_thousands_of_commands_make_few_parts():
    assert len(parts("", markdown("/a " * 10_000))) < 10


def test_a_long_ordinary_text_is_still_rendered():
    section = "## Step\n\n" + "Some words that are quite plain. " * 8 + "**Run** `make_all`.\n\n- one\n- two\n\n"
    assert all("<b>Run</b>" in piece for piece in parts("", markdown(section * 120))[:-1])


def test_a_family_is_not_cut_apart():
    family = "👨‍👩‍👧‍👦"
    assert {parsed(piece).replace(family, "") for piece in parts("", markdown(family * 1000))} == {""}


def test_no_link_is_lost_to_the_limits_on_entities_and_bytes():
    links = [f"https://example.org/{number}/{'x' * (number % 7 * 200)}" for number in range(300)]
    pieces = parts("app", markdown(" ".join(f"[a]({link})" for link in links)))
    assert all(parsed(piece) and piece.count("</") <= 100 for piece in pieces)
    assert re.findall(r"\((https\S+)\)", " ".join(map(without_markup, pieces))) == links


BITS = [
    "*",
    "**",
    "_",
    "`",
    "```",
    "\n",
    "\n\n",
    "> ",
    "- ",
    "1. ",
    "|",
    "[a](",
    "http://a.b)",
    "<",
    "&",
    "~~",
    "# ",
    " ",
]
LONG = st.builds(lambda bit, count: bit * count, st.sampled_from(["😀", "&", "word ", "x\n"]), st.integers(1, 2500))
TEXTS = st.lists(st.sampled_from(BITS) | st.text(max_size=3) | LONG, max_size=12).map("".join)


@settings(max_examples=80)
@given(TEXTS)
def test_every_part_is_accepted_and_nothing_is_lost_in_a_split(text):
    for runs in (markdown(text), preformatted(text)):
        assert shown(parts("", runs)) == "".join("".join(run.text for run in runs).split())
        assert all(parsed(f"{piece}\n\n{'x' * 100}") for piece in parts("😀" * 200, runs))


@pytest.mark.parametrize(
    ("calls", "group", "spare", "wait"),
    [([], True, 0, 0), ([99.5], False, 0, 0.55), ([*range(70, 90)], False, 0, 0), ([*range(70, 90)], True, 0, 31),
     ([*range(70, 89)], True, 0, 0), ([*range(70, 89)], True, 8, 38)],
)  # fmt: skip
def test_the_pace(calls, group, spare, wait):
    assert pace.delay(calls, group, 100, spare) == pytest.approx(wait)


@given(st.text() | st.sampled_from(["../../x", "a" * 300 + ".pdf", "日" * 90, "$(x) y.txt", "..", "-rf"]))
def test_any_name_becomes_a_plain_one(name):
    assert len(SaveChunk(agent_id="a", folder="b", name=safe_name(name), offset=0, data=b"").name.encode()) < 200


@pytest.mark.parametrize(
    "line", [f"POST http://x/bot{TOKEN}/getMe", f"`{TOKEN}`", f"/file/bot{TOKEN.replace(':', '%3A')}"]
)
def test_a_log_line_never_has_the_token(line):
    assert TOKEN.partition(":")[2] not in JsonLines().format(logging.makeLogRecord({"msg": line}))
