from shared.service import Service


class Ledger(Service):
    name = "ledger"
