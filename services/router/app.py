from services.router import (
    agents,
    asks,
    brief,
    continuity,
    controls,
    expiry,
    feed,
    hosts,
    inbox,
    joining,
    launches,
    messages,
    metrics,
    outcomes,
    profiles,
    queue,
    replies,
    send,
    settings,
    skills,
    steering,
    tags,
    timeline,
    tool_sets,
    usage,
)
from services.router.context import Router
from shared.config import Config


def create(config: Config) -> Router:
    modules = (
        *(settings, queue, send, steering, messages, inbox, expiry, outcomes),
        *(agents, tags, profiles, launches, continuity, controls, asks),
        *(timeline, replies, usage),
        *(skills, brief, tool_sets),
        *(hosts, joining),
        *(feed, metrics),
    )
    return Router(config, [module.topic for module in modules])
