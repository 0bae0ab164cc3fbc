"""The keys of everything that is stored or sent. Renaming a field in Python would change its key.

After you add a field or a type, list it in field_names.txt. A key that a release used must stay: to rename
such a field in Python, give it `key("its old name")`.
"""

import dataclasses
import importlib
import pkgutil

from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.protocol.records.schema import Stored
from meritnet.protocol.wire.encoding import Wire
from tests.release.released import HERE


def subclasses(base):
    for subclass in base.__subclasses__():
        if subclass.__module__.startswith("meritnet."):
            yield subclass
            yield from subclasses(subclass)


def keys_in_the_source():
    for name in ("protocol", "tables", "coordinator"):
        package = importlib.import_module(f"meritnet.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"meritnet.{name}."):
            importlib.import_module(module.name)
    return {
        (model.__name__, field.alias or name)
        for model in (*subclasses(Stored), *subclasses(Wire))
        for name, field in model.model_fields.items()
    }


def test_every_stored_and_sent_key_is_the_listed_one():
    lines = [line.split(":") for line in (HERE / "field_names.txt").read_text().splitlines()]
    of_kinds = {("Rules", field.name) for kind in KINDS.values() for field in dataclasses.fields(kind)}
    assert keys_in_the_source() | of_kinds == {(model, key) for model, keys in lines for key in keys.split()}
