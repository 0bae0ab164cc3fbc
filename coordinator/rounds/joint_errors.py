"""A joint answer that cannot be computed is logged and left out. No pay waits for it."""

import logging

log = logging.getLogger("meritnet.coordinator")


def log_joint_error(task: str, number: int, error: Exception) -> None:
    log.error("%s round %d: the joint answer cannot be computed; pay goes on", task, number, exc_info=error)
