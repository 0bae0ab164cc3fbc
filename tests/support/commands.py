"""Commands that need no broker, run in this process."""

import json
import logging
import signal
import sys
from dataclasses import dataclass

from meritnet.cli.main import main


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def record(self):
        return json.loads(self.out)


def run_here(arguments, monkeypatch, capsys):
    logger = logging.getLogger("meritnet")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "argv", ["meritnet", *map(str, arguments)])
        patch.setattr(sys, "path", list(sys.path))
        patch.setattr(signal, "signal", lambda *_: None)
        for name in ("handlers", "propagate"):
            patch.setattr(logger, name, getattr(logger, name))
        try:
            main()
        except SystemExit as ending:
            return Ran(ending.code, *capsys.readouterr())
        finally:
            logger.setLevel(logging.NOTSET)
