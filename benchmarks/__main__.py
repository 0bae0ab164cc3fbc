"""python -m benchmarks [NAME]...: each in a process of its own, so that memory figures do not mix."""

import subprocess
import sys
from pathlib import Path

HELPERS = ("__init__", "__main__", "measuring", "callers", "load_script", "real_data")
names = sys.argv[1:] or sorted(
    path.stem for path in Path(__file__).parent.glob("*.py") if path.stem not in HELPERS
)
missed = []
for name in names:
    print(f"== {name}", flush=True)
    if subprocess.run([sys.executable, "-u", "-m", f"benchmarks.{name}"]).returncode:
        missed.append(name)
sys.exit(f"missed a target: {', '.join(missed)}" if missed else 0)
