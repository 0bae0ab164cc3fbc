"""The dashboard's pages over a ledger of 1,000 nodes and 1,000 rounds."""

import time

import numpy as np

from benchmarks.measuring import finish, report, scratch_folder
from meritnet.coordinator.config.file import load_config
from meritnet.coordinator.ledger import PackedResult
from meritnet.coordinator.rounds.settling import make_weights
from meritnet.coordinator.scoring.pay.standings import Standings
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.records.result import Result
from meritnet.protocol.records.signing import dump_record, sign_record, timestamp
from tests.support.browser import address_of, get
from tests.support.data import TASK, write_config, write_task
from tests.support.network import claim_state
from tests.support.processes import Mosquitto, Processes
from tests.support.scoring import Series, class_rules, with_accuracy


def fill(config, nodes=1000, rounds=1000):
    """Forty rounds are really scored, and then stored over and over, unsigned: the pages check no signature."""
    random, series, results = np.random.default_rng(0), Series(class_rules(discount_duplicates=False)), []
    levels = {Identity().id: level for level in random.uniform(0.5, 0.95, nodes)}
    for _ in range(40):
        labels = random.integers(0, 2, 300)
        record = series.play(
            labels, {node: with_accuracy(random, labels, level) for node, level in levels.items()}
        )
        named = [line | {"name": f"model-{line['id'][:4]}"} for line in record["nodes"]]
        results.append(Result.parse(record | {"nodes": named}))
    with claim_state(config) as (identity, ledger), ledger.transaction():
        now = timestamp(time.time())
        known = {"network": "default", "coordinator": identity.id, "task": "t", "tasks": {"t": 1}}
        known |= {"closed_at": now, "settled_at": now, "hash": "0" * 64, "signature": ""}
        for number in range(1, rounds + 1):
            result = results[20 + number % 20].model_copy(
                update=known | {"sequence": number, "round": number}
            )
            weights = make_weights(result, {"t": Standings.after(result)})
            content = dump_record(sign_record(identity, weights.to_record()))
            ledger.results.add(PackedResult.of(result, result.to_record(), content))
    return next(iter(levels))


def serve(processes, **size):
    broker = Mosquitto(processes).start()
    write_task(processes.folder / "data.csv")
    node = fill(load_config(write_config(processes.folder, TASK, broker=broker.url, web="0")), **size)
    return address_of(processes.meritnet("coordinator", "meritnet.toml")), node


def seconds_for(url):
    start = time.perf_counter()
    assert get(url)[0] == 200
    return time.perf_counter() - start


if __name__ == "__main__":
    with scratch_folder() as folder, Processes(folder) as processes:
        site, node = serve(processes)
        bare = min(seconds_for(f"{site}/static/icon.svg") for _ in range(3))
        for path in (
            "/",
            "/?sort=paid&page=20",
            "/tasks/t",
            "/tasks/t?at=500",
            "/tasks/t?whole=true",
            "/results/500",
            f"/nodes/{node}",
            f"/nodes/{node}?at=300",
        ):
            first, *later = (seconds_for(site + path) for _ in range(4))
            beside = f"then {1000 * min(later):.0f} ms; a static file {1000 * bare:.0f} ms"
            report(
                f"first request for {path.replace(node, 'ID')}",
                1000 * first,
                " ms",
                most=200,
                beside=beside,
            )
    finish()
