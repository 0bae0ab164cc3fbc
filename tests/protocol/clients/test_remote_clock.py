from meritnet.protocol.clients.remote_clock import REMEMBERED, RemoteClock
from meritnet.protocol.wire.messages import Status


def hear(clock, uptime, now, run=b"run"):
    clock.hear(
        Status(run=run, nonce=b"", beat=2, uptime=uptime, started_at_sequence=0, sequence=0, tasks={}), now
    )


def test_the_quickest_heartbeat_sets_the_clock():
    clock = RemoteClock()
    for uptime, delay in [(10, 0.5), (12, 0.25), (14, 30)]:
        hear(clock, uptime, 1000 + uptime + delay)
    assert clock.offset == -1000.25


def test_a_new_run_starts_afresh():
    clock = RemoteClock()
    hear(clock, 500, 1000)
    hear(clock, 1, 1010, b"next")
    assert (clock.run, clock.offset) == (b"next", -1009)


def test_it_follows_a_clock_that_runs_slower():
    clock = RemoteClock()
    for beat in range(100):
        hear(clock, beat, 2 * beat)
    assert clock.offset == -(100 - REMEMBERED)
