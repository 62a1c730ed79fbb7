"""What the telegram package adds to the service."""

from services.sources.context import Sources
from services.sources.telegram import asks, conversation, forum, handling, pairing, polling, replies, sender, upkeep
from services.sources.telegram.context import STEPS
from shared.team import Listener
from shared.topic import Topic

TOPICS: list[Topic[Sources]] = [module.topic for module in (polling, pairing, conversation, asks, replies, upkeep)]
TEAM_LISTENERS: list[Listener[Sources]] = [forum.team_changed]
STEPS.update(
    handling=handling.handle_next,
    signs=conversation.explain_a_wait,
    sending=sender.send_next,
    topics=forum.bring_in_step,
    menu=pairing.offer_commands,
)
