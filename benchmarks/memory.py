"""1,000 nodes answer 100,000 rows of a regression, which makes 800 MB of answers."""

from benchmarks.measuring import TODAY, finish, mosquitto, report, run_load, the_release

with mosquitto() as broker, the_release() as release:
    [ours] = run_load(TODAY, broker, 1000, 100_000, 1, "regression", at_once=0)
    report("the coordinator's peak", ours.peak_mb, " MB", most=250)
    [released] = run_load(release, broker, 1000, 100_000, 1, "regression", at_once=0)
assert ours.scored == released.scored == 1000
beside = f"{800 / ours.seconds:.0f} MB/s against {800 / released.seconds:.0f}; its peak is {released.peak_mb:.0f} MB"
report(
    "answers taken in and scored, over the release",
    released.seconds / ours.seconds,
    "x",
    least=3,
    beside=beside,
)
finish()
