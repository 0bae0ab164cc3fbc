from meritnet.coordinator.rounds.early_scoring import EarlyScoring
from meritnet.protocol.crypto.identity import Identity
from tests.support.data import perfect, wrong_on


def lines_of(network, is_restarted=False):
    """The same rows and keys each time."""
    net = network(min_nodes=3)
    for number, (model, delay) in enumerate([(wrong_on(5), 0), (lambda batch: [7], 0), (perfect, 3)]):
        net.node(f"n{number}", model, delay, Identity(bytes([number]) * 32))
    current = net.open_round()
    net.run_until(lambda: len(current.answers) == 2)
    net.run_for(1)
    scored_early = len(current.scoring.evaluations)
    if is_restarted:
        net.restart()
    return scored_early, [line | {"answer": None} for line in net.run_rounds(1)[0]["nodes"]]


def test_scoring_on_arrival_changes_no_number_also_across_a_restart(network, monkeypatch):
    early, restarted = lines_of(network), lines_of(network, is_restarted=True)
    monkeypatch.setattr(EarlyScoring, "add", lambda *_: None)
    assert early == restarted and early[0] == 2
    assert lines_of(network) == (0, early[1])
