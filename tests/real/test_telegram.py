"""Real Claude Code, from a phone."""

import pytest

from tests.support.standin_telegram import StandinTelegram
from tests.support.waiting import eventually

pytestmark = pytest.mark.real


@pytest.mark.parametrize("real_hub", [True], ids=["a process per service"], indirect=True)
def test_the_person_writes_allows_and_gets_the_answer_and_one_alert(real_hub, model):
    hub, claude = real_hub, real_hub.agent("claude", runtime="claude")
    with StandinTelegram() as phone:
        phone.pair(hub)
        written = phone.write("%%run touch from-the-phone")
        ask = phone.next("touch from-the-phone", written)
        assert model.prompts("claude")[0].startswith("[via:telegram from:the_owner id:")
        assert not (claude.folder / "from-the-phone").exists()
        assert "Allowed" in phone.press(ask, ask.buttons["Allow"])
        answer, alert = phone.answer_to(written), phone.next("claude is done", written)
        assert (claude.folder / "from-the-phone").exists()
        (reply,) = hub.call("GET", "/api/agents/claude/timeline?kind=reply")["items"]
        assert (answer.text, alert.text) == (f"claude\n{reply['text']}", "claude is done")

        # Whatever else this turn had caused would be ahead of the next one's answer.
        later = phone.ask("%%say and that is all")
        eventually(lambda: ask.text.endswith("Allowed") and phone.reactions.get(written) == "👍")
        between = [sent for sent in phone.said() if written < sent.id < later.id]
        assert between == [ask, answer, alert] and [sent.quiet for sent in between] == [False, True, False]
        assert phone.refusals == []

        def question():
            return phone.next("Which colour?", phone.write("%%question"))

        by_button = question()
        assert "Answered" in phone.press(by_button, by_button.buttons["2. Blue cool"])
        eventually(lambda: "Blue" in str(model.tool_results[-1]), 60)
        phone.write("a pale green", reply_to=question().id)
        eventually(lambda: "a pale green" in str(model.tool_results[-1]), 60)
