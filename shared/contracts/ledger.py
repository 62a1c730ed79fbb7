from pydantic import Field

from shared.contracts import claims, plans, sessions, task_board
from shared.contracts.base import AnyOperation, SettingsPart


class LedgerSettings(SettingsPart):
    ledger_auto_claim_hours: float = Field(
        4, ge=0, le=8760, description="How long an edit made outside any task keeps its file claimed."
    )
    ledger_dormant_days: float = Field(7, gt=0, le=36500, description="How long an open plan may rest until dormant.")


def _named(*operations: AnyOperation) -> dict[str, AnyOperation]:
    return {operation.name: operation for operation in operations}


TOOL_SETS = {
    "ledger": _named(
        *(sessions.OPEN_SESSION, sessions.CLOSE_SESSION, plans.CREATE_PLAN, plans.SET_PLAN_STATUS),
        *(plans.CREATE_TASK, plans.UPDATE_TASK, plans.SET_STATUS, plans.READY_TASKS, plans.TAKE_TASK),
        *(claims.CLAIM_FILES, claims.RELEASE_FILES, claims.READ_BOARD),
    ),
    "ledger_records": _named(
        *(plans.GET_TASK, plans.LIST_TASKS, plans.LIST_PLANS), *(sessions.LIST_SESSIONS, sessions.OVERLOOK)
    ),
    "task_board": _named(
        *(task_board.LIST_ITEMS, task_board.ADD_ITEM, task_board.UPDATE_ITEM),
        *(task_board.REMOVE_ITEM, task_board.IMPORT_ITEMS),
    ),
}
