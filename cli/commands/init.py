"""`meritnet init`: from a data file to a configuration that runs."""

import os
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from meritnet.coordinator.domain.labels import has_label
from meritnet.coordinator.offline import inspection
from meritnet.coordinator.offline.options import task_from_options
from meritnet.coordinator.offline.proposal import (
    dump_rows,
    propose_task,
    size_rounds,
    split_suffix,
    task_for_holdout,
)
from meritnet.coordinator.offline.starter import config_text, model_text
from meritnet.coordinator.tasks.samplers import make_sampler
from meritnet.coordinator.tasks.summary import summarise_task
from meritnet.protocol.errors import UsageError, file_errors
from meritnet.protocol.text import counted, quoted


def run_init(data: Path, keys: dict[str, Any], holdout: float | None, out: Path) -> None:
    if holdout is not None and not 0 < holdout < 1:
        raise UsageError("--holdout is the share of the rows kept for scoring, between 0 and 1, such as 0.5")
    task, dataset, notes = propose_task(task_from_options(data, **keys))
    declared = list(map(dataset.table.match, task.contains_label))
    leaking = [name for name in inspection.leaking_columns(dataset) if name not in declared]
    files: dict[Path, bytes] = {}
    lines = [f"{data}: {counted(len(dataset), 'row')}, {counted(len(dataset.table.columns), 'column')}"]
    lines += [f"  {note}" for note in notes]
    model, training = out.parent / "model.py", None
    if holdout is not None:
        held = inspection.choose_holdout(dataset, holdout, np.random.default_rng())
        if min(int((~held).sum()), int((held & has_label(dataset.labels)).sum())) < 2:
            raise UsageError(f"{data} has too few rows to split at {holdout:g}")
        # Paths in a files column start from the data file's folder.
        base = Path(os.path.relpath(dataset.table.folder)) if data.is_dir() else data.parent
        folder = base if dataset.attachments else out.parent
        suffix = split_suffix(dataset.table)
        training, scoring = (folder / f"{task.name}-{part}{suffix}" for part in ("train", "holdout"))
        files = {training: dump_rows(dataset.table, ~held), scoring: dump_rows(dataset.table, held)}
        files[model] = model_text(
            dataset, _relative_to(out, training), _relative_to(out, base), leaking
        ).encode()
        kept = f"{int(held.sum()):,} are held out for scoring"
        lines.append(f"  {int((~held).sum()):,} rows go to {training} for training, and {kept}")
        if abs(held.mean() - holdout) > max(0.01, 1 / len(held)):
            reason = "rows with equal features stay on one side"
            if not has_label(dataset.labels).all():
                reason = f"rows without a label are all held out, and {reason}"
            lines.append(f"  that is {held.mean():.0%} and not {holdout:.0%}, because {reason}")
        task, dataset = task_for_holdout(task, dataset, held, scoring)
    resolved = size_rounds(task, dataset)
    settings = resolved.config.model_dump(mode="json", exclude_unset=True, exclude_none=True) | {
        "data": _relative_to(out, Path(str(task.data))),
        "label": task.label if len(task.label) > 1 else task.label[0],
    }
    if resolved.loss:
        settings["loss"] = f"{_relative_to(out, Path(resolved.loss.path))}:{resolved.loss.name}"
    files[out] = config_text(settings, leaking, _relative_to(out, training) if training else None).encode()
    _write_new(files)

    summary = summarise_task(make_sampler(resolved, None))
    lines += [summary.heading, *(f"  {fact}" for fact in summary.facts if fact not in notes)]
    for name in leaking:
        lines.append(
            f"warning: the column {quoted(name)} gives the label away; list it under `drop` in {out}"
        )
    lines += [f"warning: {warning}" for warning in summary.warnings]
    lines += ["", f"wrote {', '.join(map(str, files))}"]
    if holdout is None:
        forms = "file.py:function, a .joblib, .pkl or .onnx file, hf:NAME or a server's URL"
        lines.append(f"MODEL is your own: {forms} (--holdout 0.5 writes a starter)")
    node = shlex.quote(f"{model}:predict") if holdout else "MODEL"
    commands = [f"coordinator {shlex.quote(str(out))}", f"node {node}", "watch"]
    lines += ["next, each in its own terminal:", *(f"  meritnet {command}" for command in commands)]
    print("\n".join(lines))


def _relative_to(config: Path, path: Path) -> str:
    return Path(os.path.relpath(path.absolute(), config.absolute().parent)).as_posix()


def _write_new(files: dict[Path, bytes]) -> None:
    if taken := [str(path) for path in files if os.path.lexists(path)]:
        raise UsageError(
            f"will not overwrite {', '.join(taken)}; move what is in the way, or put --out in another folder"
        )
    for path, content in files.items():
        with file_errors(f"cannot write {path}"):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(content)
