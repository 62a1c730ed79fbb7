from tests.support.waiting import eventually


def has_run(agent, hook):
    return [event["name"] for event in agent.events("hook")].count(hook)


def until_heard(agent, hook):
    """On a slow machine a hook is both heard and spooled, and a crash just then would repeat it."""
    eventually(lambda: has_run(agent, hook))
    eventually(lambda: agent.inspect() and not list(agent.hub.home.glob("terminal/launches/*/spool/*")))
