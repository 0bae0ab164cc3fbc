"""What must be true of a ledger, whatever happened to its coordinator."""

import json
from collections import Counter

from meritnet.coordinator.domain.routes import NETWORK
from meritnet.protocol.records.signing import verify_record


def check_ledger(ledger, receipts, heard):
    """`receipts` are (node, Receipt) pairs that were sent, and `heard` the results that anyone was given."""
    results = [
        json.loads(ledger.results.content(sequence)) for sequence in range(1, ledger.results.latest() + 1)
    ]
    assert results and receipts and heard and ledger.fingerprints(), "there is nothing to check"
    previous, by_round = None, {}
    for sequence, result in enumerate(results, start=1):
        verify_record(result, "default")
        assert (result["sequence"], result["previous"]) == (sequence, previous), "the chain has a gap"
        assert sum(line["payout"] for line in result["nodes"]) + result["unallocated"] == result["reward"]
        if "fees" not in result:
            assert by_round.setdefault((result["task"], result["round"]), result) is result, (
                "a round settled twice"
            )
        previous = result["hash"]
    for task in ledger.fingerprints():
        numbers = sorted(number for name, number in by_round if name == task)
        assert numbers == list(range(1, ledger.rounds.latest(task).number + 1)), "a round was lost"
        keys = [key for _, drawn in ledger.rounds.draws(task) for key in drawn.tolist()]
        keys += ledger.routes.checked_keys(task).tolist()
        assert keys and len(keys) == len(set(keys)), "a row was asked twice"
    for node, receipt in receipts:
        result = by_round[receipt.task, receipt.round]
        answers = {line["id"]: line["answer"] for line in result["nodes"]}
        assert (answers.get(node), result["announcement"]) == (receipt.answer, receipt.announcement), (
            "a receipted answer was lost"
        )
    for result in heard:
        assert result == results[result["sequence"] - 1], "the chain has a fork"
    return results


def rounds_in(results):
    return [result for result in results if "fees" not in result]


def check_fees(ledger, results, budget, delivered_cost):
    """Of the task t. Returns the rows that each node is paid for, by its id and whether they were checks."""
    paid, units = Counter(), 0
    lines = [line for result in results if "fees" in result for line in result["nodes"]]
    entries = [
        (line["id"], fee["price"], is_check, fee["checks" if is_check else "rows"])
        for line in lines
        for fee in line["fees"]
        for is_check in (False, True)
    ]
    entries += [(key.node, key.price, key.is_check, rows) for key, rows in ledger.fees.pending("t").items()]
    for node, price, is_check, rows in entries:
        assert rows >= 0, "fees were published that nobody had earned"
        paid[node, is_check] += rows
        units += price * rows * (not is_check)
    answered, cost = map(int, ledger.database.row("SELECT sum(row_count), sum(cost) FROM served"))
    assert units == cost > 0, f"the fees are not the answers' cost: {units}, {cost}"
    assert units <= budget * answered, f"the fees are over the budget: {units} for {answered} rows"
    billed = sum(usage.cost for usage in ledger.requests.usage("0", "9"))
    assert billed == delivered_cost, f"the billed cost is not the delivered one: {billed}, {delivered_cost}"
    checks = len(ledger.routes.checked_keys("t"))
    assert all(rows <= checks for (_, is_check), rows in paid.items() if is_check), "a check was paid twice"
    assert not ledger.routes.suspensions("t"), "an honest node was suspended"
    return paid


def check_feedback(ledger, rows):
    """So many rows have been given a label, once or more."""
    counted = ledger.routes.quality("t", "feedback", "0")[NETWORK].rows
    assert counted == rows, f"feedback did not count once for each row: {counted}, {rows}"
