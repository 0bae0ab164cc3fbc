"""Loading a pickled model, with the classes and functions that lie beside it."""

import ast
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from meritnet.protocol.errors import UsageError, missing_extra
from meritnet.protocol.text import listed, printable

_DEFINITIONS = (ast.ClassDef, ast.FunctionDef)


def load_pickle(path: Path) -> object:
    """Runs whatever code the file holds, so it is only ever given the user's own."""
    try:
        import joblib
    except ImportError:
        raise missing_extra("demo", "a scikit-learn model") from None
    sys.path.append(str(path.resolve().parent))
    while True:
        try:
            try:
                return joblib.load(path)
            except AttributeError as error:
                if not _supply_from_script(str(error), path.resolve().parent):
                    raise
        except Exception as error:
            hint = "it must be a pickled model, with its packages installed and its own .py files beside it"
            raise UsageError(
                f"cannot load {path} ({type(error).__name__}: {printable(error)}); {hint}"
            ) from None


def _supply_from_script(error: str, folder: Path) -> bool:
    """What a training script defines is pickled as part of `__main__`. Take it from the script, without training."""
    names = re.findall(r"'(\w+)'", error)
    wanted, main = next((name for name in names if name != "__main__"), ""), sys.modules["__main__"]
    if "__main__" not in names or hasattr(main, wanted):
        return False
    scripts = [
        script
        for script in sorted(folder.glob("*.py"))
        if re.search(rf"(?m)^(class|def) {wanted}\b", script.read_text("utf-8", "replace"))
    ]
    if len(scripts) > 1:
        raise UsageError(
            f"{listed(script.name for script in scripts)} all define {wanted}; keep only the right one"
        )
    for script in scripts:
        tree, namespace = ast.parse(script.read_bytes()), dict[str, Any](__name__="__main__")
        tree.body = list(filter(_has_no_effect, tree.body))
        for statement in tree.body:
            with suppress(NameError):  # it needs something that only training makes
                exec(compile(ast.Module([statement], []), script, "exec"), namespace)
        setattr(main, wanted, namespace[wanted])
    return bool(scripts)


def _has_no_effect(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        return not any(isinstance(node, ast.Call) for node in ast.walk(statement))
    return isinstance(statement, (ast.Import, ast.ImportFrom, *_DEFINITIONS))
