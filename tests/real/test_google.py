"""A mail wakes real Claude Code, which reads it and answers it."""

import pytest

from backline.trial import script
from tests.support.standin_google import StandinGoogle
from tests.support.waiting import eventually

pytestmark = pytest.mark.real


@pytest.mark.parametrize("real_hub", [True], ids=["a process per service"], indirect=True)
def test_a_mail_is_read_and_answered_once_with_the_persons_yes(real_hub, model, monkeypatch):
    hub, calls, usual = real_hub, [], script.act
    (report := hub.folder("claude") / "report.csv").write_text("month,total\nMarch,3\n")

    def act(runtime, verb, argument):
        """It reads the mail that it was told of, and once it has seen the question, replies."""
        prompt = "".join(model.prompts("claude")[-1:])
        if "New gmail messages" not in prompt or len(calls) == 2 or len(model.tool_results) != len(calls):
            return usual(runtime, verb, argument)
        mail_id = prompt.split("\n- ")[1].split()[0]
        reply = {"reply_to": mail_id, "body": "Here it is.", "attachments": [str(report)]}
        calls.append(("mcp__backline__gmail_send", reply) if calls else ("mcp__backline__gmail_read", {"id": mail_id}))
        return script.Act(call=calls[-1])

    monkeypatch.setattr(script, "act", act)
    with StandinGoogle() as google:
        google.sign_in(hub)
        hub.set("sources.poll_interval_seconds", 0.5)
        hub.agent("claude", runtime="claude")
        hub.run("google", "grant", "claude", "gmail")
        hub.run("agent", "subscribe", "claude", "gmail", "from:ann@example.org")
        hub.run("agent", "stop", "claude")
        hub.agent("claude", runtime="claude")
        question = google.receive("The report", body="May I have the report for March?")

        (ask,) = eventually(lambda: hub.call("GET", "/api/asks")["items"], 120)
        assert "May I have the report for March?" in str(model.tool_results[0])
        assert "report.csv (text/csv, 20 bytes)" in ask["text"] and google.sent() == []
        hub.run("agent", "approve", "claude")
        eventually(lambda: any("was sent" in prompt for prompt in model.prompts("claude")), 120)
        (sent,) = google.sent()
        assert sent.thread == question.thread and sent.parsed["To"] == "Ann Lee <ann@example.org>"
        assert next(sent.parsed.iter_attachments()).get_content() == report.read_text()
        assert google.faults == []
