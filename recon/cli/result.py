"""What the terminal says of a finished run."""

from collections.abc import Iterator, Mapping
from typing import Any

from recon.experiment.folder import Folder
from recon.monitor.answers import Answers
from recon.printing.upright_box import size_text

_TO_MEASURE = "To get it, measure the object's height and give it as --height_mm."


def result_text(summary: Mapping[str, Any], folder: Folder, export_command: str) -> str:
    return "\n".join(f"{label:<8}{text}" for label, text in _lines(summary, folder, export_command))


def _lines(summary: Mapping[str, Any], folder: Folder, export_command: str) -> Iterator[tuple[str, str]]:
    answers = Answers.of(summary)
    yield from (("Note", note) for note in summary["advice"])
    if answers.state:
        yield "Verdict", summary["verdict"] + ": cut short" * (answers.state == "cut short")
        yield from (("", reason) for reason in summary["reasons"])
    if answers.size_mm:
        yield "Size", size_text(answers.size_mm)
    elif not summary["millimetres_per_unit"]:
        yield "Size", f"The true size is unknown. {_TO_MEASURE}"
    if answers.print_size_mm:
        size = size_text(answers.print_size_mm)
        is_true_size = answers.size_mm and size == size_text(answers.size_mm)
        yield "Print", str(folder.root / "print.3mf") + ("" if is_true_size else f": {size}")
    yield "Mesh", f"{folder.mesh}: {summary['faces']:,} faces, in {summary['seconds']['total']:.0f} s"
    yield "Report", str(folder.report)
    # A run that a time budget cut short is not finished, and its verdict says how to go on.
    if not summary.get("cut_short"):
        yield "Next", export_command
