"""The process in which the operator's loss runs. It is run as a script, so that it imports nothing of ours.

It reads pickles from its standard input: first the loss, and then the arguments of each call. To each it replies
with a pickle on its standard output: None or the losses, or a text that says what went wrong.
"""

import os
import pickle
import select
import signal
import sys
import threading
import traceback
import types
from collections.abc import Callable
from pathlib import Path


def serve() -> None:
    # A service manager signals every process of a service. That must not look like a failure of the loss.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    requests = os.fdopen(os.dup(0), "rb")
    _end_with_parent(requests.fileno())
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    path, name, source, sys.path[:] = pickle.load(requests)
    import numpy as np  # it starts threads, so not before the fork

    module = types.ModuleType("meritnet_loss")
    module.__file__, sys.modules[module.__name__] = path, module  # dataclasses look their module up

    def define() -> None:
        exec(compile(source, path, "exec"), vars(module))
        if not hasattr(module, name):
            raise NameError(f"the file has no function {name}")

    def call() -> object:
        returned = getattr(module, name)(*pickle.load(requests))
        try:
            return np.asarray(returned, np.float64)
        except (TypeError, ValueError):
            return "returned something other than numbers"

    def reply(job: Callable[[], object]) -> None:
        try:
            outcome = job()
        except BaseException as error:
            lines = [one.lineno for one in traceback.extract_tb(error.__traceback__) if one.filename == path]
            place = f"{Path(path).name}:{name}" + (f", line {lines[-1]}" if lines else "")
            outcome = f"failed ({place}: {type(error).__name__}: {str(error)[:120]})"
        pickle.dump(outcome, replies)
        replies.flush()

    reply(define)
    while requests.peek(1):
        reply(call)


def _end_with_parent(pipe: int) -> None:
    """However the parent ends, the pipe closes. A thread could not act on that while the loss holds the GIL."""
    if sys.platform == "win32":  # it has no fork
        import _winapi

        def watch(parent: int) -> None:
            _winapi.WaitForSingleObject(parent, _winapi.INFINITE)
            os._exit(1)

        parent = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, int(sys.argv[1]))
        threading.Thread(target=watch, args=[parent], daemon=True).start()
    elif os.fork() == 0:
        os.closerange(1, 3)
        closing = select.poll()
        closing.register(pipe, select.POLLHUP)
        closing.poll()
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    serve()
