"""Importing a model that is given as code."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import printable

DEFAULT_ATTRIBUTE = "predict"


def split_reference(reference: str) -> tuple[str, str]:
    """`file.py:name` or `package.module:name` as its two parts."""
    source, _, attribute = reference.rpartition(":")
    return (source, attribute) if source and attribute.isidentifier() else (reference, DEFAULT_ATTRIBUTE)


def load_code(reference: str) -> object:
    source, attribute = split_reference(reference)
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise UsageError(f"the model file {source} does not exist")
    try:
        module = _import_file(Path(source)) if is_file else _import_module(source)
    except (Exception, SystemExit) as error:
        stack = traceback.extract_tb(error.__traceback__)
        frames = [frame for frame in stack if Path(frame.filename) == Path(source).resolve()]
        place = f"{source}, line {frames[-1].lineno}" if frames else source
        raise UsageError(f"cannot load {place}: {type(error).__name__}: {printable(error)}") from None
    if not hasattr(module, attribute):
        own = [name for name, value in vars(module).items() if _looks_like_a_model(name, value, module)]
        hint = f"; try {source}:{own[0]}" if own else ""
        raise UsageError(f"{source} has nothing named {attribute!r}{hint}")
    return getattr(module, attribute)


def _import_file(path: Path) -> ModuleType:
    path = path.resolve()
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_model"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))  # as `python file.py` does, so that its neighbours import
    spec.loader.exec_module(module)
    return module


def _import_module(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    return importlib.import_module(name)


def _looks_like_a_model(name: str, value: object, module: ModuleType) -> bool:
    if name.startswith("_") or isinstance(value, type):
        return False
    is_own_function = callable(value) and getattr(value, "__module__", None) == module.__name__
    return is_own_function or hasattr(value, "predict")
