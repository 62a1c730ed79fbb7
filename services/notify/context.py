from functools import cached_property

from shared.service import Service
from shared.waiting import Changes


class Notify(Service):
    name = "notify"

    @cached_property
    def ask_changes(self) -> Changes:
        return Changes()
