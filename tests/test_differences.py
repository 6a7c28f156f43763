from pathlib import Path

import pytest
from differences import DIFFERENCES

PAGE = Path(__file__).parent.parent / "docs" / "compatibility.md"


@pytest.mark.parametrize("difference", DIFFERENCES, ids=lambda difference: difference.subject)
def test_a_declared_difference_is_in_the_manual_with_its_reason(difference):
    rows = [line for line in PAGE.read_text().splitlines() if line.startswith("|")]
    assert difference.subject and difference.reason
    assert any(difference.subject in row and difference.reason in row for row in rows)
