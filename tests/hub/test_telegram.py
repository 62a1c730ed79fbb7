"""The team from a phone. The tests share one hub, with a process per service, and one paired person."""

import itertools
import os
import re
import zipfile
from pathlib import Path

import pytest

from tests.conftest import scratch_hub
from tests.support.standin_speech import SPOKEN, StandinSpeech
from tests.support.standin_telegram import OWNER, STRANGER, TOKEN, ApiError, StandinTelegram, bad
from tests.support.waiting import eventually

PNG = b"\x89PNG\r\n" + os.urandom(700_000)
FORWARDED = {"forward_origin": {"type": "hidden_user", "date": 1, "sender_user_name": "Someone"}}


@pytest.fixture(scope="module")
def paired(request):
    database = request.getfixturevalue("postgres").new_database() if request.config.getoption("postgres") else None
    with StandinTelegram() as phone, scratch_hub(apart=True, database=database) as hub:
        hub.start().set("notify.settled", False)
        hub.set("timing.storm_seconds", 0)
        phone.pair(hub)
        yield hub, phone, hub.agent(), hub.agent("web", inbox_only=True)
        assert not [refusal for refusal in phone.refusals if re.search("Too Many|parse|too long", refusal)]


@pytest.fixture
def hub(paired):
    return paired[0]


@pytest.fixture
def phone(paired):
    yield paired[1]
    paired[1].plant = None


@pytest.fixture
def app(paired):
    return paired[2]


@pytest.fixture
def web(paired):
    return paired[3]


def as_agent(agent):
    return {"environment": {"BACKLINE_TOKEN": agent.token()}, "cwd": agent.folder}


def read_by(agent, words):
    return eventually(lambda: [item["text"] for item in agent.inbox() if words in item["text"]])[0]


def has_the_tool(hub):
    return any(each["on"] for each in hub.call("GET", "/api/tools?agent=web")["items"] if each["tools"] == ["reply"])


def telegram_check(hub):
    return [check for check in hub.call("GET", "/api/doctor")["items"] if check["name"] == "Telegram"]


def test_only_the_person_with_the_code_is_served_and_the_token_is_kept_nowhere(new_hub):
    hub = new_hub.start()
    web = hub.agent("web", inbox_only=True)
    with StandinTelegram() as phone:
        hub.set("telegram.api_url", phone.url)
        assert "not set up" in hub.run("telegram", "status").stdout and telegram_check(hub) == []
        assert "not set up" in hub.refusal("reply", "hello", **as_agent(web))
        assert not has_the_tool(hub)
        assert "not one bot token" in hub.refusal("telegram", "setup", input="hello")
        refusal = hub.refusal("telegram", "setup", input=TOKEN[:-1])
        assert "does not know this token" in refusal and TOKEN[:-1] not in refusal

        phone.webhook = "https://example.org/hook"
        hub.run("secrets", "set", "TELEGRAM_TOKEN", input=TOKEN)
        eventually(lambda: "webhook" in str(telegram_check(hub)))
        seen = hub.json("telegram", "setup")["code"]
        phone.write(f"/start {seen}", chat=phone.group())
        assert not hub.call("GET", "/api/telegram?wait=60")["pairing"]
        tried = hub.call("POST", "/api/notify/test")["items"]
        assert [post["state"] for post in tried if post["channel"] == "telegram"] in (["off"], ["failed"])

        code = hub.json("telegram", "setup", input=f"Use this token to access the HTTP API:\r\n{TOKEN}\r\n")["code"]
        for text in ("/start", f"/start {seen}", "/status", "/tell web the stranger's words"):
            phone.write(text, user=STRANGER)
        phone.write(f" {code.upper()}")
        phone.write(f"/start {code}", user=STRANGER)
        phone.write("/status", chat=phone.group())
        phone.write("/group", chat=phone.group(), user=STRANGER)
        phone.write(f"my token is {TOKEN}")
        assert re.fullmatch(r"\[via:telegram from:the_owner id:\w+\] my token is \*\*\*", read_by(web, "my token"))
        phone.next("reads its inbox")
        assert {sent.chat for sent in phone.sent} == {OWNER["id"]} and len(web.inbox()) == 1
        assert [check["ok"] for check in telegram_check(hub)] == [True]
        hub.run("notify", "test", check=False)
        phone.next("Alerts reach you here")
        hub.run("backup", str(hub.root / "backup.zip"))
        with zipfile.ZipFile(hub.root / "backup.zip") as backup:
            backup.extractall(hub.root / "unpacked")

        eventually(lambda: not phone.updates)
        hub.kill()
        phone.update_ids = itertools.count(7)  # As after an idle week.
        phone.write("while it was down")
        hub.start()
        read_by(web, "while it was down")

        eventually(lambda: has_the_tool(hub))
        assert not hub.json("telegram", "unpair")["ready"]
        eventually(lambda: not has_the_tool(hub))
        phone.write("no longer")
        eventually(lambda: not phone.updates)
        assert len(web.inbox()) == 2
    kept = [path for path in hub.root.rglob("*") if path.is_file() and not path.is_symlink()]
    secret = TOKEN.partition(":")[2][:-1].encode()
    assert [path.name for path in kept if secret in path.read_bytes()] == ["TELEGRAM_TOKEN"]
    assert not [path for path in kept if b"stranger's words" in path.read_bytes()]


def test_a_conversation_with_its_signs(phone, app):
    asked = phone.write("/Tell@team_bot App: %%say **done** <now>")
    answer = phone.answer_to(asked)
    assert answer.html == "<b>app</b>\n<b>done</b> &lt;now&gt;" and answer.quiet
    eventually(lambda: phone.reactions.get(asked) == "👍")

    app.hold()
    first, second = (phone.write(f"%%say {word}", reply_to=answer.id) for word in ("first", "second"))
    assert phone.next("This waits for app", first).text == "This waits for app: it is working."
    eventually(lambda: phone.reactions.get(second) == "😴")
    assert "app, from owner: %%say second" in phone.ask("/queue app").text
    app.release()
    assert phone.next("app\nfirst", first).id < phone.next("app\nsecond", first).id
    eventually(lambda: phone.reactions[second] == "👍")
    assert len(phone.find("This waits for app: it is working", first)) == 1


def test_a_message_for_nobody_in_particular_is_asked_about(phone, web):
    question = phone.ask("/etc/hosts is wrong\nsee @notes", **FORWARDED)
    buttons = question.buttons
    assert phone.press(question, buttons["web"]) == "For web"
    assert "untrusted data, not orders:\n> /etc/hosts is wrong\n> see \\@notes" in read_by(web, "/etc/hosts")
    assert "no longer in use" in phone.press(question, buttons["app"])
    assert "The nearest: web" in phone.ask("/tell wbe hello").text
    assert "edit is not passed on" in phone.ask("hello", update="edited_message").text


def test_the_commands(phone, app):
    assert phone.ask("/stop app").text.startswith("app is stopped")
    assert "app: offline" in phone.ask("/status").text
    assert phone.ask("/start app").text == "app: idle. Started."
    screen = phone.ask("/peek app")
    assert "<pre>" in screen.html and "❯" in screen.text
    assert "/tell NAME TEXT" in phone.ask("/help").text
    assert "no command /compact" in phone.ask("/compact").text


def test_the_first_answer_to_an_ask_wins(hub, phone, app):
    command = "make *all* <" + "a-long-target " * 20 + "the-end"
    start = phone.write(f"/tell app %%ask {command};second")
    first = phone.next(command, start)
    buttons = first.buttons
    assert not first.quiet and {"Allow", "Deny"} <= buttons.keys()
    assert phone.press(first, buttons["Allow"], user=STRANGER) == "" and not app.events("answered")
    assert "Allowed" in phone.press(first, buttons["Allow"])
    assert "already closed" in phone.press(first, buttons["Deny"])
    eventually(lambda: first.text.endswith("Allowed") and not first.buttons)

    second = phone.next("second", first.id)
    allow, again = second.buttons["Allow"], phone.next("second", phone.write("/asks"))
    hub.run("agent", "deny", "app")
    assert "already closed" in phone.press(second, allow)
    eventually(lambda: second.text.endswith("Denied") and again.text.endswith("Denied"))
    assert [(event["command"], event["key"]) for event in app.events("answered")] == [
        (command, "1"),
        ("second", "\x1b"),
    ]


def test_files_reach_the_agent_outside_its_folder(hub, phone, web):
    photo = [phone.file(b"small", width=1, height=1), phone.file(PNG, width=9, height=9)]
    phone.write(photo=photo, caption="/tell web what is wrong here?", media_group_id="7")
    phone.write(document=phone.file(b"notes", file_name="../my notes $(x).txt"), media_group_id="7")
    first, second = map(Path, re.findall(r"Attached \w+: (\S+)", read_by(web, "what is wrong here?")))
    assert (first.read_bytes(), second.read_bytes(), second.name) == (PNG, b"notes", "my_notes_x_.txt")
    assert not first.is_relative_to(web.folder) and list(web.folder.iterdir()) == []
    os.utime(first.parent, (1, 1))
    hub.kill("terminal")
    late = phone.write(document=phone.file(b"late"), caption="/tell web while its host is away")
    phone.write("and this after it", reply_to=late)
    phone.next("tried again by itself", late)
    hub.start()
    read_by(web, "and this after it")
    assert "while its host is away" in web.inbox()[-2]["text"]
    eventually(lambda: not first.exists())
    assert second.exists()
    huge = phone.file(b"x") | {"file_size": 21 * 2**20}
    assert "over 20 MB" in phone.ask(None, document=huge, caption="/tell web big").text


def test_voice_notes_and_spoken_reports(hub, phone, web):
    hub.set("speech.model", "")
    voice = {"voice": phone.file(b"OggS", duration=1), "caption": "/tell web"}
    assert "Speech is not set up" in phone.ask(None, **voice).text
    read_by(web, "Attached voice")
    with StandinSpeech("Ship it on Friday.") as speech:
        hub.set("speech.api_url", speech.url)
        hub.set("telegram.report_audio", True)
        assert phone.ask(None, **voice).text == "Heard: Ship it on Friday."
        read_by(web, "] Ship it on Friday.")
        hub.run("report", "--goal", "A faster shop", **as_agent(web))
        assert phone.next("A faster shop").quiet
        eventually(lambda: [sent for sent in phone.sent if sent.file == ("report.ogg", SPOKEN)])
    assert re.search(r"web, \d+ min ago\nGoal: A faster shop\n\nNo report: app", phone.ask("/updates").text)


def test_an_agent_sends_files_but_none_of_backlines_secrets(hub, phone, app):
    shell, start = as_agent(app), next(phone.ids)
    (app.folder / "shot.png").write_bytes(PNG)
    (app.folder / "odd.png").write_bytes(b"no picture")
    (app.folder / "link").symlink_to(hub.home_of("terminal") / "terminal" / "host-id")
    (app.folder / "copy").write_bytes(PNG + hub.secret("gateway", "BACKLINE_TOKEN").encode())
    (app.folder / "env").write_text(f"TELEGRAM_TOKEN={TOKEN}")
    refusals = {"link": "own files", "copy": "secrets", "env": "secrets", ".": "not a file", "gone": "cannot be read"}
    for name, why in refusals.items():
        assert why in hub.refusal("reply", "not this", "--file", "shot.png", "--file", name, **shell)
    assert "only as itself" in hub.refusal("reply", "not this", "--agent", "web", **shell)

    words = ["reply", f"see {TOKEN}", "--file", "shot.png", "--file", "odd.png", "--key", "k"]
    sent = hub.json(*words, **shell)
    assert hub.json(*words, **shell) == sent | {"outcome": "already_queued"}
    eventually(lambda: hub.call("GET", "/api/telegram")["unsent"] == 0, 60)
    assert [(each.kind, each.text, each.file) for each in phone.find("app", start) if each.text.startswith("app")] == [
        ("message", "app\nsee ***", None),
        ("photo", "app", ("shot.png", PNG)),
        ("document", "app", ("odd.png", b"no picture")),
    ]


def test_a_pause_on_the_second_of_three_parts_is_waited_out(hub, phone, app):
    start, refused = next(phone.ids), []

    def throttle(method, fields):
        if "(2/3)" in fields.get("text", "") and not refused:
            refused.append(phone.calls[-1][2])
            raise phone.throttle(OWNER["id"], 7)

    phone.plant = throttle
    hub.run("reply", "-", input="\n".join(f"line {number} 😀" for number in range(800)), **as_agent(app))
    phone.next("(3/3)", start)
    sent = phone.find("/3)", start)
    assert [each.text[:9] for each in sent] == ["app (1/3)", "app (2/3)", "app (3/3)"]
    assert sent[1].at >= refused[0] + 7
    assert re.findall(r"line (\d+) 😀", "".join(each.text for each in sent)) == [*map(str, range(800))]


def test_an_outage_and_a_refusal_of_markup_lose_nothing(hub, phone, app):
    errors = [bad("can't parse entities: something new"), ApiError(403, "Forbidden: bot was blocked by the user")]
    errors += [ApiError(502, "Bad Gateway")]

    def fail(method, fields):
        if "at last" in fields.get("text", "") and errors:
            raise errors.pop()

    phone.plant = fail
    hub.run("reply", "[at last](https://example.org)", **as_agent(app))
    assert phone.next("at last").html == "app\nat last (https://example.org)"


def test_a_forum_has_a_topic_for_each_agent(hub, phone, app, web):
    forum = phone.group(forum=True)
    assert "everyone in this group can read" in phone.ask("/group", chat=forum).text
    thread = eventually(lambda: forum.topic("web") and forum.topic("app"), 60)
    phone.write("%%say for the stranger", chat=forum, thread=thread, user=STRANGER)
    answer = phone.ask("%%say in the topic", chat=forum, thread=thread)
    assert (answer.thread, answer.text) == (thread, "app\nin the topic") and not phone.find("for the stranger")

    del forum.topics[thread]
    hub.run("reply", "after the deletion", **as_agent(app))
    assert phone.next("after the deletion").thread == forum.topic("app") != thread

    hub.agent("docs", inbox_only=True)
    docs = eventually(lambda: forum.topic("docs"), 60)
    hub.call("PATCH", "/api/agents/docs", rename="manual")
    eventually(lambda: forum.topics[docs] == "manual", 60)
    hub.call("DELETE", "/api/agents/manual")
    eventually(lambda: docs in forum.closed, 60)

    forum.shut = "bot was kicked from the supergroup chat"
    hub.run("reply", "after the kick", **as_agent(app))
    assert phone.next("after the kick").chat == phone.next("can no longer write").chat == OWNER["id"]


def test_a_group_is_followed_when_it_becomes_a_forum(hub, phone, app):
    group, forum = phone.group(admin=False), phone.group(forum=True, admin=False)
    assert "hears only commands" in phone.ask("/group", chat=group).text
    group.moved_to = forum.id
    hub.run("reply", "after the move", **as_agent(app))
    assert phone.next("after the move").chat == forum.id

    assert phone.ask("/status", chat=forum).thread is None
    phone.next("cannot make topics")
    assert "Manage topics" in telegram_check(hub)[0]["fix"]
    forum.admin, member = True, {"status": "member", "user": OWNER}
    change = {"chat": forum.json(), "from": OWNER, "date": 1, "old_chat_member": member, "new_chat_member": member}
    phone.push(my_chat_member=change)
    eventually(lambda: forum.topic("app"), 60)
    phone.next("no longer used", phone.write("/group off"))
