"""Tags group agents."""

from sqlmodel import col, select

from services.router import feed
from services.router.brief import brief_for
from services.router.context import Router
from services.router.directory import named_agent, view
from services.router.skills import relink
from services.router.tables import Agent
from shared.contracts.agents import MAX_TAGS, TAG_AGENT, AgentView, TagAgent
from shared.contracts.base import Call
from shared.database import Transaction
from shared.errors import Invalid, NotFound, nearest
from shared.topic import Topic

topic = Topic[Router]()


@topic.handles(TAG_AGENT)
async def tag_agent(router: Router, request: TagAgent, call: Call) -> AgentView:
    def change(tx: Transaction) -> Agent:
        agent = named_agent(tx, request.name, call)
        tags = set(agent.tags) - set(request.tags) if request.remove else {*agent.tags, *request.tags}
        if len(tags) > MAX_TAGS:
            raise Invalid(f"An agent has at most {MAX_TAGS} tags; remove some first.")
        tx.update(Agent, agent.id, tags=sorted(tags))
        if not (request.remove or agent.inbox_only):
            brief_for(
                tx, tx.get(Agent, agent.id)
            )  # One too long is refused now, rather than halfway through a restart.
        feed.record(router, tx, "agent.changed", agent, "tags")
        return agent

    await relink(router, agent := await router.database.run(change))
    return await view(router, agent.id)


def tagged(tx: Transaction, tag: str | None, call: Call) -> list[Agent]:
    """Those with this tag, or all of them, apart from the caller."""
    others = [agent for agent in tx.all(select(Agent).order_by(col(Agent.name_key))) if agent.id != call.agent_id]
    if found := [agent for agent in others if tag is None or tag in agent.tags]:
        return found
    if tag is None:
        raise NotFound("There is no agent to send it to; run `backline agent start` in a project's folder.")
    if names := nearest(tag, {each for agent in others for each in agent.tags}):
        raise NotFound(f"No other agent has the tag {tag!r}. The nearest: {', '.join(names)}.")
    raise NotFound(f"No other agent has the tag {tag!r}; add it with `backline agent tag NAME {tag}`.")
