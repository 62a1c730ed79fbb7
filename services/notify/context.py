from shared.service import Service


class Notify(Service):
    name = "notify"
