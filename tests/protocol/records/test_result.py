"""Stored types: what they declare, and fields that a later version adds."""

from typing import Annotated

import pydantic
import pytest

from meritnet.coordinator.audit.comparison import compare
from meritnet.coordinator.domain.rules import Rules
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.records.result import Audit, NodeResult, Result
from meritnet.protocol.records.schema import Since
from tests.support.scoring import class_rules, score

RECORD = score(class_rules(), [0, 1] * 50, {"a": [0, 1] * 50})


class LaterResult(Result):
    bonus: Annotated[float | None, Audit.FROM_SCORES, Since(2)] = None


class LaterRules(Rules):
    version: int = 2
    rounding: Annotated[str, Since(2)] = "down"


def test_a_field_must_declare_its_audit():
    with pytest.raises(TypeError, match="must declare what the audit does"):
        pydantic.create_model("Unaudited", __base__=NodeResult, size=(int, 0))


@pytest.mark.parametrize("record", [RECORD, RECORD | {"unknown": [1]}], ids=["older", "newer"])
def test_a_record_is_written_as_it_was_read(record):
    assert LaterResult.parse(record).to_record() == record


def test_a_later_field_stays_out_of_results_and_audits_under_earlier_rules():
    fields = dict(Result.parse(RECORD)) | {"bonus": 0.5}
    assert [LaterResult.under_rules(version, **fields).bonus for version in (1, 2)] == [None, 0.5]
    published, computed = LaterResult.parse(RECORD), LaterResult.parse(RECORD | {"bonus": 0.5})
    compare(published, computed, rules_version=1)
    with pytest.raises(BadMessage, match="bonus is published as None"):
        compare(published, computed, rules_version=2)


def test_a_later_rule_stays_out_of_the_hash_of_earlier_rules_and_cannot_be_slipped_in():
    rules = class_rules(version=1)
    later = LaterRules.load(rules.dump())
    assert (later.digest(), later.dump()) == (rules.digest(), rules.dump())
    with pytest.raises(ValueError, match="version 1 of the rules has no rounding"):
        LaterRules(**dict(rules), rounding="up")
    newest = dict(rules) | {"version": 2}
    assert LaterRules(**newest).digest() != LaterRules(**newest, rounding="up").digest()
