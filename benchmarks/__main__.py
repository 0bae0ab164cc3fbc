"""python -m benchmarks [NAME]...: each in a process of its own, so that memory figures do not mix."""

import os
import subprocess
import sys
import time
from pathlib import Path

HELPERS = ("__init__", "__main__", "measuring", "floors", "callers", "real_data")
# As in `meritnet coordinator`. Idle threads of numpy would take the core that the other side needs.
ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"} | os.environ

known = sorted(path.stem for path in Path(__file__).parent.glob("*.py") if path.stem not in HELPERS)
if unknown := set(sys.argv[1:]) - set(known):
    sys.exit(f"there is no benchmark {', '.join(sorted(unknown))}; there are {', '.join(known)}")
failed = []
for name in sys.argv[1:] or known:
    print(f"== {name}", flush=True)
    start = time.monotonic()
    if subprocess.run([sys.executable, "-u", "-m", f"benchmarks.{name}"], env=ENVIRONMENT).returncode:
        failed.append(name)
    print(f"       took {time.monotonic() - start:.0f} s", flush=True)
sys.exit(f"missed a target, or broke: {', '.join(failed)}" if failed else 0)
