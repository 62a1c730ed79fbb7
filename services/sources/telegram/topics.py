"""What the telegram package adds to the service."""

from services.sources.context import Sources
from shared.contracts.notify import AskEnded, ShowAlert
from shared.contracts.reports import ReportPosted
from shared.contracts.turns import MessageSettled, TurnEnded
from shared.team import Listener
from shared.topic import Topic

topic = Topic[Sources]()
for kind in (MessageSettled, TurnEnded, ShowAlert, AskEnded, ReportPosted):
    topic.consumes(kind)(lambda sources, tx, event: None)

TOPICS: list[Topic[Sources]] = [topic]
TEAM_LISTENERS: list[Listener[Sources]] = []
