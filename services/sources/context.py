from shared.service import Service


class Sources(Service):
    name = "sources"
