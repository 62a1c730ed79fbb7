"""Each rule of the alert policy, as what happens to one agent and the alerts that follow."""

import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from services.notify import told
from services.notify.channels.apprise import inert, urls_in
from services.notify.policy import (
    AskOpened,
    Began,
    Ended,
    LastAskClosed,
    Memory,
    Merged,
    Note,
    ReminderDue,
    Trouble,
    decide,
)
from services.terminal.desk import arguments
from shared.contracts.notify import Notification, NotifySettings

PERSON, BOT, ROUTINE = Began("person"), Began("other"), Began("routine")
DONE, FAILED = Ended("completed", "All green", True), Ended("failed", "API Error: 500", True)
LIMIT, STOPPED = Ended("failed", "Claude AI usage limit reached", True), Ended("interrupted", "", True)
BOT_DONE, BOT_FAILED, BOT_LIMIT = (replace(each, by_person=False) for each in (DONE, FAILED, LIMIT))
CUT_OFF = Ended("cut_off", "It broke off", True)
EARLY = replace(DONE, more_to_come=1)
ASK, DIED, STALLED = AskOpened("rm -r build"), Trouble("dead_agent", "It ended"), Trouble("stalled", "No sign")
NEEDS, FINISHED, REMINDER, DIGEST = (Note(why, "Look") for why in ("needs_you", "done", "reminder", "digest"))
DUE = ReminderDue("Call back")


def run(happenings, step=1, **settings):
    """Kinds, in brackets if only the webhook gets them, and `refused` for a refusal."""
    wanted = NotifySettings.model_validate({f"notify.{name}": on for name, on in settings.items()})
    memory, outcomes = Memory(), []
    for number, happening in enumerate(happenings):
        decision = decide(happening, memory, wanted, number * step)
        memory = decision.memory
        outcomes += ["refused"] * bool(decision.refusal)
        outcomes += [alarm.kind if alarm.for_person else f"({alarm.kind})" for alarm in decision.alarms]
    return " ".join(outcomes)


RULES = {
    "an ask alerts when it opens": ([PERSON, ASK], "ask"),
    "whoever started the turn": ([BOT, ASK], "ask"),
    "each ask alerts": ([BOT, ASK, LastAskClosed(), ASK], "ask ask"),
    "a stall needs the person": ([BOT, STALLED], "stalled"),
    "so does a dead agent": ([DIED], "dead_agent"),
    "and a held message": ([Trouble("held_message", "x")], "held_message"),
    "and an uncertain delivery": ([Trouble("uncertain_delivery", "x")], "uncertain_delivery"),
    "and a limit, in anyone's turn": ([BOT, BOT_LIMIT], "fail"),
    "the same limit is told once": ([BOT, BOT_LIMIT, BOT, BOT_LIMIT], "fail (fail)"),
    "a later limit is told again": ([BOT, BOT_LIMIT, BOT, BOT_DONE, BOT, BOT_LIMIT], "fail fail"),
    "the person's turn at a limit is one alert": ([PERSON, LIMIT], "fail"),
    "the person's work settles": ([PERSON, DONE], "done"),
    "each of their messages does": ([PERSON, DONE, PERSON, DONE], "done done"),
    "their turn's failure counts": ([PERSON, FAILED], "fail"),
    "and is that message's one alert": ([PERSON, FAILED, BOT, BOT_DONE], "fail"),
    "an intermediate end is quiet": ([PERSON, EARLY], ""),
    "only the newest of two queued messages alerts": ([PERSON, EARLY, PERSON, DONE], "done"),
    "the last report settles it": ([PERSON, EARLY, BOT, replace(EARLY, by_person=False), BOT, BOT_DONE], "done"),
    "an open ask keeps it from settling": ([PERSON, replace(DONE, open_asks=1)], ""),
    "until that closes": ([PERSON, replace(DONE, open_asks=1), LastAskClosed(), LastAskClosed()], "done"),
    "an ask that closes mid-turn settles nothing": ([PERSON, replace(DONE, open_asks=1), BOT, LastAskClosed()], ""),
    "a turn that an agent woke is quiet": ([BOT, BOT_DONE], ""),
    "so is a routine that sends no note": ([ROUTINE, BOT_DONE], ""),
    "and any turn after the settle": ([PERSON, DONE, BOT, BOT_DONE, ROUTINE, BOT_DONE], "done"),
    "another's failed turn goes to the webhook alone": ([BOT, BOT_FAILED], "(fail)"),
    "and leaves the person's work open": ([PERSON, EARLY, BOT, BOT_FAILED, BOT, BOT_DONE], "(fail) done"),
    "a stop ends the episode quietly": ([PERSON, STOPPED, BOT, BOT_DONE], ""),
    "a turn that a death cut off fails on the webhook": ([BOT, STOPPED, DIED], "(fail) dead_agent"),
    "a turn of the person's that the agent cut off fails": ([PERSON, CUT_OFF, BOT, BOT_DONE], "fail"),
    "and another's does on the webhook": ([BOT, replace(CUT_OFF, by_person=False)], "(fail)"),
    "an end that is told again, with nothing left to wait for, settles": ([PERSON, EARLY, DONE, DONE], "done"),
    "a death ends the episode": ([PERSON, DIED, BOT, BOT_DONE], "(fail) dead_agent"),
    "needs_you alerts, once a turn": ([BOT, NEEDS, NEEDS, BOT_DONE, BOT, NEEDS], "note refused note"),
    "and leaves the settle to come": ([PERSON, NEEDS, DONE], "note done"),
    "done takes the settle's place": ([PERSON, FINISHED, DONE], "note"),
    "once for each message": ([PERSON, FINISHED, FINISHED, DONE, PERSON, FINISHED], "note refused note"),
    "done is for the person's work only": ([BOT, FINISHED], "refused"),
    "even if a later turn finishes it": ([PERSON, EARLY, BOT, FINISHED, BOT_DONE], "note"),
    "a routine may send a reminder or a digest": ([ROUTINE, REMINDER, BOT_DONE, ROUTINE, DIGEST], "note note"),
    "one a turn": ([ROUTINE, REMINDER, DIGEST], "note refused"),
    "no other turn may": ([PERSON, REMINDER, DONE, BOT, DIGEST], "refused done refused"),
    "nor may the time after a routine": ([ROUTINE, BOT_DONE, DIGEST], "refused"),
    "a merge settles the person's work": ([PERSON, EARLY, Merged("url", True), BOT, BOT_DONE], "merged"),
    "a helper's merge is quiet": ([Merged("url", False)], ""),
    "a reminder that comes due alerts": ([DUE], "reminder"),
}  # fmt: skip
SWITCHES = {
    "needs off": ({"needs": False}, [PERSON, ASK, NEEDS, STALLED, DONE, BOT, BOT_LIMIT], "done (fail)"),
    "needs off still counts the note": ({"needs": False}, [BOT, NEEDS, NEEDS], "refused"),
    "settled off": ({"settled": False}, [PERSON, ASK, DONE, PERSON, FAILED, PERSON, FINISHED, BOT_FAILED], "ask"),
    "settled off still settles": ({"settled": False}, [PERSON, DONE, BOT, FINISHED], "refused"),
    "settled off leaves limits": ({"settled": False}, [PERSON, LIMIT], "fail"),
    "reminders off": ({"reminders": False}, [ROUTINE, DIGEST, DUE, NEEDS], "note"),
    "all": ({"all": True}, [BOT, BOT_DONE, PERSON, EARLY, BOT, BOT_FAILED, PERSON, DONE], "done done fail done"),
    "all tells an end once": ({"all": True}, [PERSON, EARLY, DONE], "done"),
    "all leaves a stop quiet": ({"all": True}, [PERSON, STOPPED], ""),
}


@pytest.mark.parametrize(("happenings", "expected"), RULES.values(), ids=RULES)
def test_the_rules(happenings, expected):
    assert run(happenings) == expected


@pytest.mark.parametrize(("settings", "happenings", "expected"), SWITCHES.values(), ids=SWITCHES)
def test_the_settings(settings, happenings, expected):
    assert run(happenings, **settings) == expected


def test_what_depends_on_time():
    assert run([NEEDS, NEEDS, NEEDS], step=40) == "note refused note"
    assert run([BOT, NEEDS, NEEDS], step=4000) == "note refused"
    assert run([BOT, STOPPED, DIED], step=60) == "dead_agent"


@pytest.mark.parametrize(
    ("error", "reason", "text"),
    [
        ("You've hit your weekly limit · resets 5pm", "limit", None),
        ("API Error: 429 rate_limit_error", "limit", None),
        ("You exceeded your current quota", "limit", None),
        ("API Error: 500", "error", None),
        ("x" * 2048 + " usage limit", "error", None),
        (" ", "error", "Failed"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_failure_says_why(error, reason, text):
    (alarm,) = decide(replace(FAILED, text=error), Memory(unsettled=True), NotifySettings(), 0).alarms
    assert (alarm.state, alarm.reason, alarm.text) == ("failed", reason, text or error)


def test_an_hour_of_agents_working_together_alerts_nobody():
    chance, memories, wanted = random.Random(6), [Memory()] * 12, NotifySettings()
    for second in range(3600):
        agent = chance.randrange(len(memories))
        endings = [replace(BOT_DONE, more_to_come=chance.randrange(3))] * 8 + [BOT_FAILED, FINISHED]
        happening = chance.choice(endings if memories[agent].turn else [BOT, BOT, ROUTINE])
        decision = decide(happening, memories[agent], wanted, second)
        memories[agent] = decision.memory
        assert not any(alarm.for_person for alarm in decision.alarms)


@given(
    st.lists(
        st.sampled_from(
            [PERSON, BOT, DONE, EARLY, FAILED, STOPPED, BOT_DONE, FINISHED, replace(DONE, open_asks=1), LastAskClosed()]
        ),
        max_size=30,
    )
)
def test_no_message_settles_twice(happenings):
    assert sum(kind in ("done", "fail", "note") for kind in run(happenings).split()) <= happenings.count(PERSON)


@pytest.mark.parametrize(
    ("typed", "key"),
    [("Invoice #42 / ACME", "invoice-42-acme"), (" mail:A.b_c-d ", "mail:a.b_c-d"), ("x" * 200, "x" * 120)],
)
def test_a_told_key(typed, key):
    assert told.key_of(typed) == key == told.key_of(key)


def test_keys_in_other_scripts_stay_apart():
    keys = [told.key_of(text) for text in ("счёт 5", "встреча 5", "請求書", "会議", "🎉", "🔥")]
    assert len(set(keys)) == len(keys) and [told.key_of(key) for key in keys] == keys


@pytest.mark.parametrize(
    ("ours", "theirs", "alike"),
    [
        ("a b c d e", "a b c x y z", True),
        ("a b c d e", "a b x y z", False),
        ("a", "a", False),
        ("A, b!", "b a c", True),
    ],
)
def test_like_words(ours, theirs, alike):
    assert told.overlap(set(told.words_of(ours)), set(told.words_of(theirs))) == alike


@pytest.mark.parametrize("between", [",", " ", ", ", "\r\n", "\n# old://one\n", '" "'])
def test_apprise_urls_as_people_list_them(between):
    urls = ["ntfy://host/topic?tags=a,b", "mailto://u:p@host?to=a@x,b@x&name=My Hub"]
    found = urls_in("\ufeff" + between.join(urls) + "\n")
    assert [*found.values()] == urls and [name.partition("-")[0] for name in found] == ["ntfy", "mailto"]


def test_a_chat_service_is_given_nothing_to_act_on():
    said = "@everyone <@&12> <!channel> <https://a.example|b> ![](https://a.example) me@example.org a<b"
    assert inert(said).replace("\u200b", "·") == (
        "@·everyone <·@·&12> <·!channel> <·https://a.example|b> ![]·(https://a.example) me@example.org a<b"
    )


def test_a_notification_stays_text():
    shown = Notification(title="-app", text='-x <a href="y">&\\n" & (do shell script "z")', urgent=False)
    assert arguments(shown, "linux")[-3:] == [
        "--",
        "-app",
        '-x &lt;a href="y"&gt;&amp;\\\\n" &amp; (do shell script "z")',
    ]
    *script, title, text = arguments(shown, "darwin")
    assert (title, text) == (shown.title, shown.text) and "shell" not in "".join(script)
