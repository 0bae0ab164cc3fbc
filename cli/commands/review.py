"""`meritnet review`: the doubtful answers go to people, and theirs come back."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from meritnet.coordinator.config.file import load_config
from meritnet.coordinator.review.merging import Merged, merge
from meritnet.coordinator.review.sending import CONFIG, TASKS, Sent, send
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed


def run_review(
    config: Path,
    task: str,
    out: Path,
    below: float | None,
    exports: Sequence[Path],
    column: str | None,
    again: bool,
) -> None:
    if (below is None) != bool(exports):
        raise UsageError("give either --below 0.9 to send rows to people, or --merge with their export")
    if below is not None:
        lines = _describe_sent(send(load_config(config), task, below, out, column, again), out)
    elif column or again:
        raise UsageError("--column and --again go with --below, and have no effect on --merge")
    else:
        lines = _describe_merged(merge(load_config(config), task, exports, out), out)
    print(*lines, sep="\n")


def _describe_sent(sent: Sent, folder: Path) -> Iterator[str]:
    if sent.rows:
        yield f"To review: {sent.rows:,} of {counted(sent.answers, 'row')} ({sent.rows / sent.answers:.0%})."
    else:
        yield f"There is no new row to review among {sent.answers:,}, so nothing was written."
    yield from _counts(
        (sent.without_confidence, "Sent since they have no confidence", ""),
        (sent.reviewed, "Reviewed already", ""),
        (sent.waiting, "Sent earlier, and not yet merged", " To send those too, add --again."),
        (sent.no_room, "No room in this project", " Run the command again, with another folder."),
        (sent.left_out, "Left out, since they have a label now or are no longer in the data", ""),
    )
    if sent.accuracy_after is not None:
        now = "" if sent.accuracy_now is None else f"{sent.accuracy_now:.1%} now, and "
        yield f"Expected accuracy: {now}{sent.accuracy_after:.1%} after the review, if people make no mistakes."
    if sent.rows:
        yield f"In Label Studio, make a project with the template {folder / CONFIG}, and import {folder / TASKS}."


def _describe_merged(merged: Merged, out: Path) -> Iterator[str]:
    people = f"People have reviewed {merged.reviewed:,}, and changed {merged.changed:,} of those"
    yield f"{out} has {counted(merged.answers, 'answer')}. {people}."
    again = " They keep the network's answer, and the next review sends them again."
    star = " Or star the right one as ground truth in Label Studio, and merge a new export."
    yield from _counts(
        (merged.waiting, "Sent, but skipped or not yet answered", ""),
        (len(merged.disputed), f"The annotations differ ({listed(merged.disputed, 3)})", again + star),
        (len(merged.edited), f"Edited since they were sent ({listed(merged.edited, 3)})", again),
    )
    if merged.accuracy is not None:
        yield f"Expected accuracy: {merged.accuracy:.1%}, if people made no mistakes."


def _counts(*counts: tuple[int, str, str]) -> Iterator[str]:
    return (f"{what}: {counted(count, 'row')}.{advice}" for count, what, advice in counts if count)
