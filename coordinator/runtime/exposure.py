"""Settings that are safe only while no other machine can reach the broker."""

from meritnet.coordinator.broker.local import listens_beyond_loopback, local_port
from meritnet.coordinator.config.schema import Config
from meritnet.protocol.errors import UsageError
from meritnet.protocol.transport.broker import parse_addresses


def refuse_exposed_customers(config: Config) -> None:
    problems = []
    serving = [task for task in config.task if task.customers]
    if serving and config.members is None:
        problems.append(
            f"task {serving[0].name} has `customers`, and any node could join and be sent their rows. "
            'Put members = "members.csv" above the first [[task]] to list the nodes that you trust, '
            'or members = "anyone" if the network is meant to be open'
        )
    if rewarded := [task for task in serving if task.customers == "anyone" and task.reward]:
        problems.append(
            f'task {rewarded[0].name} has customers = "anyone" and a reward, so a node could ask the network '
            "about a round's rows, and be paid for the others' answers. "
            'List the customers in a table, with customers = "customers.csv", or set reward = 0'
        )
    if problems and (exposure := _exposure(config)):
        raise UsageError(f"{exposure}, but {'. Also, '.join(problems)}")


def _exposure(config: Config) -> str | None:
    if (port := local_port(config.broker)) is None:
        remote = (address for address in parse_addresses(config.broker) if not address.is_loopback)
        return next((f"the broker {address} is not a loopback one" for address in remote), None)
    if listens_beyond_loopback(port):
        return f"the broker that is already on port {port} listens on more addresses than 127.0.0.1"
    return None
