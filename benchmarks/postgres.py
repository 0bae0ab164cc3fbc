"""A round of 1,000 nodes with the ledger on a local PostgreSQL, beside the same on SQLite."""

from benchmarks.measuring import finish, mosquitto, report
from benchmarks.rounds import in_turns, real
from tests.support.postgres import Postgres

if __name__ == "__main__":
    with mosquitto() as broker, Postgres() as cluster:
        cluster.create()
        (server, _), (file, _) = in_turns(
            lambda: real(broker, 1000, ledger=cluster.new_schema()), lambda: real(broker, 1000)
        )
    report(
        "PostgreSQL over SQLite", server / file, "x", most=1.3, beside=f"{server:.2f} s against {file:.2f} s"
    )
    finish()
