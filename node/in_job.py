"""Whether the running code works on a customer's rows. Those must leave no trace in the log or in a round."""

import logging
from contextvars import ContextVar

IN_JOB = ContextVar("in_job", default=False)

# What adapters log may quote a row, and would be repeated for every job.
logging.getLogger("meritnet.node").addFilter(lambda _: not IN_JOB.get())
