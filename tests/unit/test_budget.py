import pytest

from services.router.budget import DAY, HOUR, spent_until
from services.router.tables import Spending
from shared.contracts.settings import Settings


@pytest.mark.parametrize(
    ("hour_turns", "day_turns", "now", "until"),
    [(59, 499, 0, None), (60, 60, 0, HOUR), (60, 60, HOUR, None), (60, 500, 0, DAY), (1, 500, DAY, None)],
)
def test_a_budget_is_spent_until_its_hour_or_day_is_over(hour_turns, day_turns, now, until):
    spending = Spending(hour_began=0, hour_turns=hour_turns, day_began=0, day_turns=day_turns)
    assert spent_until(spending, Settings.model_validate({}), now) == until
