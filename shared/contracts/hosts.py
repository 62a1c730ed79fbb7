from shared.contracts.base import Model, Nothing, Operation, Page


class HostView(Model):
    name: str
    away: bool
    agents: int


LIST_HOSTS = Operation(
    "list_hosts", "router", Nothing, Page[HostView], "List the hosts, and whether each answers.",
    route="GET /api/hosts", callers="agents",
)  # fmt: skip
