"""A bundle's layout. It is a zip file, and an audit believes only what a signature or a hash covers.

manifest.json
before/<sequence>.json            the results that the first standings and the chain come from
before/<task>/trace-<n>           samples of the task's latest answers, newest first
before/<task>/scored-<n>          the keys of its latest rounds, if rows were reused
before/<task>/stacking, checks    what contribution and pooled checks go on from, at the first unpruned result
<sequence>/result.json, rules.json, announcement; a result that pays fees has only the first
<sequence>/secret                 the committed labels; and if the round has them: labels, noised, trace
<sequence>/answers/<node>
"""

import zipfile
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Literal

import pydantic

from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage, UsageError
from meritnet.protocol.records.schema import Stored

VERSION = 1


class Manifest(Stored):
    model_config = pydantic.ConfigDict(extra="ignore")

    format: Literal["meritnet bundle"] = "meritnet bundle"
    version: int = VERSION
    network: str
    coordinator: str
    start: Annotated[int, pydantic.Field(ge=1)]
    end: int
    pruned_to: int
    smoothings: dict[str, list[float]] = {}  # of each task's `scored` files

    @property
    def lacks_earlier_answers(self) -> bool:
        return self.start > 1 or self.pruned_to > 0


class Bundle:
    def __init__(self, path: Path) -> None:
        try:
            self._archive = zipfile.ZipFile(path)
            self._folders: dict[str, list[str]] = defaultdict(list)
            for name in self._archive.namelist():
                self._folders[name.rpartition("/")[0]].append(name)
            self.manifest = Manifest.load(self.read("manifest.json"))
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        except (zipfile.BadZipFile, BadMessage, pydantic.ValidationError):
            raise UsageError(f"{path} is not a whole meritnet bundle") from None
        if self.manifest.version != VERSION:
            raise UsageError(f"{path} was written by a newer meritnet; upgrade to read it")

    def close(self) -> None:
        self._archive.close()

    def names_in(self, folder: str) -> list[str]:
        return sorted(self._folders.get(folder, ()))

    def find(self, name: str) -> bytes | None:
        try:
            with self._archive.open(name) as file:
                content = file.read(limits.MAX_BUNDLE_ENTRY_BYTES + 1)
        except KeyError:
            return None
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
            raise BadMessage(f"the bundle's {name} is damaged") from None
        if len(content) > limits.MAX_BUNDLE_ENTRY_BYTES:
            raise BadMessage(f"the bundle's {name} is over the size limit")
        return content

    def read(self, name: str) -> bytes:
        content = self.find(name)
        if content is None:
            raise BadMessage(f"the bundle lacks {name}")
        return content
