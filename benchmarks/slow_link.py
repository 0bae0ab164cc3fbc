"""A round with 3.2 MB of rows or of answer, where one party has a slow link. The baseline is size over speed."""

from concurrent.futures import ThreadPoolExecutor

from benchmarks.measuring import finish, report, scratch_folder
from tests.support.processes import Mosquitto, Processes
from tests.support.transfers import slow_round

CASES = [("rows", "node", 160), ("rows", "node", 60)] + [
    (what, party, 30) for what in ("rows", "answer") for party in ("node", "coordinator")
]


def measure(case):
    what, party, rate = case
    with scratch_folder() as folder, Processes(folder) as processes:
        return slow_round(processes, Mosquitto(processes).start(), what, party, rate * 1000, 3_200_000)


with ThreadPoolExecutor(len(CASES)) as pool:  # they mostly wait
    for (what, party, rate), run in zip(CASES, pool.map(measure, CASES), strict=True):
        assert run.statuses == ["scored"] * 2, run.logs
        case, ideal = f"{what}, {party} at {rate} KB/s", run.needed / rate / 1000
        report(f"{case}: time", run.seconds / ideal, "x", most=1.3, beside=f"ideal {ideal:.0f} s")
        report(f"{case}: bytes", run.bytes / run.needed, "x", most=1.3)
finish()
