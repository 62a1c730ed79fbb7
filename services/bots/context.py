from shared.service import Service


class Bots(Service):
    name = "bots"
