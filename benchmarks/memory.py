"""1,000 nodes answer 100,000 rows of a regression, which makes 800 MB of answers."""

from benchmarks import floors
from benchmarks.measuring import TODAY, finish, memory_in, mosquitto, report, report_over_floor, run_load
from meritnet.protocol.limits import MAX_UPLOADS

TRAFFIC = floors.Traffic(1000, 100_000, answer_bytes=8)
# The coordinator's libraries, the rows with their labels, and the answers that may be arriving at once.
HOLD = f"""
import aiomqtt, msgpack, nacl.signing, numpy, polars, pydantic, scipy.special, sqlite3
held = numpy.ones((2 + {MAX_UPLOADS}, {TRAFFIC.rows}))
print(open("/proc/self/status").read())
"""

if __name__ == "__main__":
    with mosquitto() as broker:
        [ours] = run_load(broker, TRAFFIC.nodes, TRAFFIC.rows, 1, "regression", at_once=0)
        floor, _ = floors.of_round(broker.port, TRAFFIC, rounds=1)
    assert ours.scored == TRAFFIC.nodes
    report_over_floor("a round with 800 MB of answers", ours.seconds, floor, most=2.7)
    least = memory_in(TODAY.run("-c", HOLD).decode())
    beside = f"{ours.peak_mb:.0f} MB against {least:.0f} MB"
    report(
        "the coordinator's peak memory, over its floor", ours.peak_mb / least, "x", most=3.2, beside=beside
    )
    finish()
