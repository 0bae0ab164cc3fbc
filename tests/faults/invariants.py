"""What must be true of a ledger, whatever happened to its coordinator."""

import json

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
        assert by_round.setdefault((result["task"], result["round"]), result) is result, (
            "a round settled twice"
        )
        previous = result["hash"]
    for task in ledger.fingerprints():
        numbers = sorted(number for name, number in by_round if name == task)
        assert numbers == list(range(1, ledger.rounds.latest(task).number + 1)), "a round was lost"
        keys = [key for _, drawn in ledger.rounds.draws(task) for key in drawn.tolist()]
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
