from services.router import (
    agents,
    arrivals,
    asks,
    brief,
    continuity,
    controls,
    expiry,
    features,
    feed,
    holding,
    hosts,
    inbox,
    joining,
    launches,
    messages,
    metrics,
    outcomes,
    presence,
    profiles,
    queue,
    renewal,
    replies,
    routines,
    send,
    settings,
    skills,
    steering,
    subscriptions,
    tags,
    team,
    timeline,
    tool_sets,
    turns,
    unlocking,
    usage,
)
from services.router.context import Router
from services.router.github import topics as github
from services.router.rooms import directory as rooms
from services.router.rooms import posting
from services.router.swarms import topics as swarms
from services.router.threads import topics as threads
from shared.config import Config


def create(config: Config) -> Router:
    modules = (
        *(settings, queue, send, arrivals, holding, steering, messages, inbox, expiry, outcomes),
        *(agents, team, tags, profiles, launches, continuity, controls, asks),
        *(rooms, posting, renewal),
        *(timeline, turns, replies, usage),
        *(skills, brief, features, tool_sets, subscriptions),
        *(presence, hosts, joining),
        *(routines, unlocking),
        *(feed, metrics),
    )
    return Router(config, [*(module.topic for module in modules), *github.TOPICS, *swarms.TOPICS, *threads.TOPICS])
