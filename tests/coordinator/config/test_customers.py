import pytest

from meritnet.coordinator.config.members import load_customers
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import UsageError

KEY = Identity(bytes(32)).id


@pytest.mark.parametrize(("cell", "believed"), [("TRUE", {KEY}), ("1", {KEY}), ("false", set()), ("", set())])
def test_a_customer_is_believed_only_if_the_table_says_so(tmp_path, cell, believed):
    (path := tmp_path / "customers.csv").write_text(f"id,Feedback\n{KEY},{cell}\n")
    assert load_customers(path).believed == believed


@pytest.mark.parametrize(
    ("column", "cell", "problem"),
    [
        ("feedback", "maybe", "line 2.*must be true or false"),
        ("feedbak", "true", "name the column 'feedback'"),
    ],
)
def test_a_wrong_feedback_column_is_refused(tmp_path, column, cell, problem):
    (path := tmp_path / "customers.csv").write_text(f"id,{column}\n{KEY},{cell}\n")
    with pytest.raises(UsageError, match=problem):
        load_customers(path)
