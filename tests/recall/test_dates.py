from datetime import date, timedelta

import numpy as np
import pytest

from library_of_context.recall.dates import nearness

TODAY = date(2025, 3, 13)  # a Thursday
DAYS = [TODAY - timedelta(back) for back in range(500)]


def best_days(text):
    """How long ago the days are that fit the text best."""
    numbers = np.array([(day - date(1970, 1, 1)).days for day in DAYS])
    near = nearness(text, int(numbers[0]), numbers)
    return [] if near is None else np.flatnonzero(near == near.max()).tolist()


@pytest.mark.parametrize(
    ("text", "days_ago"),
    [
        ("What did I cook yesterday?", [1]),
        ("last night", [1]),
        ("the day before yesterday", [2]),
        ("the night before last", [2]),
        ("a couple of days ago", [2]),
        ("five days back", [5]),
        ("twenty-one days ago", [21]),
        ("a fortnight ago", [14]),
        ("on Monday", [3]),
        ("last Thursday", [7]),
        ("the Monday before last", [10]),
        ("Tuesday last week", [9]),
        ("last weekend", [4, 5]),
        ("last week", [*range(4, 11)]),
        ("last month", [*range(13, 41)]),
        ("on 3 March 2025", [10]),
        ("on March 3rd", [10, 375]),
        ("2025-03-03", [10]),
        ("Was habe ich vorgestern gekocht?", [2]),
        ("Was habe ich vor drei Tagen gekocht?", [3]),
        ("¿Qué cociné el lunes?", [3]),
        ("Qu'ai-je mangé hier ?", [1]),
        ("Что я готовил позавчера?", [2]),
        ("我3天前做了什么菜？", [3]),
        ("May I have a second?", []),
        ("Was ist hier los?", []),
        ("9999999 years ago, or on 0000-00-00", []),
    ],
)
def test_a_phrase_names_its_days(text, days_ago):
    assert best_days(text) == days_ago
