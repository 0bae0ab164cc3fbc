"""A round's work in the ledger does not grow with the task's history."""

import itertools

from tests.support.data import write_task, wrong_on


def test_a_late_round_takes_no_more_of_sqlites_steps_than_an_early_one(network, tmp_path):
    write_task(tmp_path / "data.csv", 50_000)
    net, steps = network(folder=tmp_path, min_nodes=2, rows=1000), itertools.count()
    for number in range(2):
        net.node(f"n{number}", wrong_on(7, number))

    def steps_of_a_round():
        start = next(steps)
        net.run_rounds(1)
        return next(steps) - start

    net.ledger.database.connection.set_progress_handler(lambda: next(steps) < 0, 1)
    counts = [steps_of_a_round() for _ in range(45)]
    assert min(counts[-5:]) <= 1.02 * min(counts[10:15])
