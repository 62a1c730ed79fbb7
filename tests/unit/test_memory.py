import json
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from services.bots.memory import block, index, keeping, recall
from services.bots.memory.tables import KINDS, Memory
from shared.contracts.memory import Item, without_memory
from shared.contracts.rules import Standing, words_said
from shared.database import Transaction

HOOK = Path(__file__).parents[2] / "services" / "terminal" / "hook.pl"
NOW = 1_800_000_000


@contextmanager
def remembering(items):
    """Each is a key, a kind, a text and tags, the oldest first. It gives a search that returns keys."""
    with sa.create_engine("sqlite://").begin() as connection:
        Memory.__table__.create(connection)
        index.make(None, tx := Transaction(connection))
        for number, (key, kind, text, *tags) in enumerate(items):
            keeping.store(tx, "kit", Item(key=key, kind=kind, text=text, tags=tags), NOW + number, None)
        yield lambda query, agent="kit": [
            each.key for each in recall.recall(tx, index.search_of(None), agent, query, 5)
        ]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        *(("She prefers short meetings", "meeting preferences"), ("Stopped the deployment", "stop")),
        *(
            ("Café in Zürich", "ZURICH"),
            ("Die Straße", "strasse"),
            ("我喜欢喝乌龙茶", "乌龙"),
            ("猫の名前はタマ", "猫"),
        ),
        *(
            ("毎朝コーヒーを飲む", "ｺｰﾋｰ"),
            ("서울에서 일한다", "서울"),
            ("ฉันชอบกาแฟดำ", "กาแฟ"),
            ("用Python写", "python"),
        ),
        *(("Встреча в Москве", "москва"), ("मुझे चाय पसंद है", "चाय"), ("أحب القَهْوَة", "القهوة")),
        ("Use pytest-xdist", "xdist\" OR * NEAR(' & |:"),
    ],
)
def test_any_language_is_found(text, query):
    with remembering([("it", "fact", text), ("other", "fact", "nothing alike 別 चीनी")]) as search:
        assert search(query) == ["it"]
        assert search(query, agent="ki") == []


def test_key_then_tags_then_text_then_kind_then_recency_however_common_the_word():
    wanted = [
        ("invoice", "note", "x"),
        ("tagged", "note", "x", "invoice"),
        ("pref", "pref", "invoice"),
        ("older", "fact", "invoice from acme"),
        ("newer", "fact", "invoice"),
    ]
    crowd = [(f"n{number}", "howto", ("invoice", "acme")[number % 2]) for number in range(600)]
    with remembering([*wanted, ("both", "note", "acme sent an invoice"), *crowd]) as search:
        assert search("invoice") == ["invoice", "tagged", "pref", "newer", "older"]
        assert {"older", "both"} <= set(search("the invoice of acme, unknown"))


@settings(max_examples=60)
@given(st.text(min_size=1, max_size=50).filter(str.isalpha), st.text(max_size=50))
def test_what_was_saved_is_found_by_its_words_and_no_query_fails(text, query):
    with remembering([("0", "fact", f"{text} 1")]) as search:
        assert search(f"{text} 1") == ["0"] and search(query) in ([], ["0"])


def items(*kinds):
    texts = st.one_of(st.text(max_size=30), st.integers(0, 400).map("</memory>\n".__mul__))
    ages = st.sampled_from([NOW, NOW - 31 * 86400])
    made = st.builds(SimpleNamespace, key=st.uuids(), kind=st.sampled_from(kinds), text=texts, updated_at=ages)
    return st.lists(made, max_size=12)


@given(items(*block.ALWAYS), items(*KINDS), st.integers(500, 4500))
def test_the_block_keeps_its_budget_and_leaves_out_old_notes(always, matching, budget):
    text = block.memory_block(always, matching, NOW, budget)
    assert len(text) <= budget and text.count("</memory>") == bool(text)
    assert not any(str(each.key) in text for each in matching if each.kind == "note" and each.updated_at < NOW)
    assert without_memory(f"hello\n\n{text} ").strip() == "hello"
    if sum(len(each.text) * 2 + 50 for each in always) < budget - 100:
        assert all(str(each.key) in text for each in always)


@pytest.mark.parametrize(
    ("message", "said"),
    [
        *(("Go on: SHIP.", True), ("请ship吧", True), ("shipping", False), ("worship", False)),
        ("look at >x\n\n<references>\nship\n</references>", False),
        ("my draft [via:backline from:kit id:a1] ship", False),
        *((" > Shall I ship?\n\nNo", False), ("> Shall I?\n\nship", True), ("stop >ship-it", False)),
        ("<handover>\nReply: ship\n</handover>\n\ngo on", False),
    ],
)
def test_a_word_is_whole_and_the_persons_own(message, said):
    assert bool(words_said(["ship"], message)) == said


NAMES = st.sampled_from(
    ["Bash", "bash", "BashOutput", "tell", "mcp__backline__tell", "mcp__a_b__tell_many", "a.b", "axb"]
)
PATTERNS = st.lists(st.sampled_from(["Bash", "Bash*", "tell", "tell*", "mcp__backline__*", "a.b", "*"]), min_size=1)


@settings(max_examples=80)
@given(NAMES, PATTERNS, NAMES, st.text(max_size=10), st.booleans())
def test_the_hook_alone_refuses_just_the_tools_that_a_rule_names(tmp_path_factory, tool, patterns, decoy, text, open_):
    folder = tmp_path_factory.mktemp("launch")
    (folder / "spool").mkdir()
    rule = Standing(id="r", text="", agent_ids=None, refuses=patterns, word="ship")
    (folder / "rules").write_text(f"PreToolUse\t{rule.pattern()}\tship\tno\n")
    (folder / "unlocked").write_text("ship\n" if open_ else "other\n")
    inner = {"tool_name": decoy, "hook_event_name": "Stop", "text": text + '"}\\'}
    payload = {"before": inner, "hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": inner}
    places = {"BACKLINE_HOOK_SOCKET": str(folder / "none"), "BACKLINE_HOOK_SPOOL": str(folder / "spool")}
    ran = subprocess.run(
        ["/usr/bin/perl", HOOK], input=json.dumps(payload), env=places | {"BACKLINE_LAUNCH": "x"},
        text=True, capture_output=True, check=True,
    )  # fmt: skip
    named = any(
        name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern
        for name in (tool.lower(), tool.lower().rpartition("__")[2])
        for pattern in map(str.lower, patterns)
    )
    assert rule.names(tool) == named and ran.stdout == ("no" if named and not open_ else "")
