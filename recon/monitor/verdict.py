"""Whether a run's mesh can be trusted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from recon.monitor.judging.causes import Cause, cause_in_input, other_cause
from recon.monitor.judging.evidence import Evidence
from recon.monitor.judging.faults import faults_of
from recon.training.schedule import FEWEST_STEPS

_LOOSE = 0.1  # of the volume


class Effort(NamedTuple):
    """How much training the user allowed."""

    steps: int
    is_short: bool  # --end_iter or --time_budget allowed fewer steps than the method needs
    is_cut_short: bool  # the time budget left under a quarter of them
    is_fully_shaped: bool
    is_hurried: bool = False  # one of the two cut shaping short


@dataclass(frozen=True)
class Verdict:
    grade: Literal["good", "doubtful", "failed"]
    reasons: tuple[str, ...] = ()  # what is wrong, and then the cause with its remedy
    cause: str | None = None  # a word for that

    @classmethod
    def of(cls, evidence: Evidence, effort: Effort) -> "Verdict":
        faults = faults_of(evidence.measures, evidence.capture)
        is_rough = effort.is_cut_short or effort.steps < FEWEST_STEPS
        if not faults and not is_rough:
            return cls("good")
        is_short = is_rough or effort.is_short
        # What began as a sphere says nothing about the input until it has been trained.
        is_early = is_short and evidence.model.settings.start == "sphere"
        cause = cause_in_input(evidence) if faults and not is_early else None
        is_excused = cause is None and is_short
        cause = cause or (_few_steps(effort) if is_short else other_cause(evidence, effort.is_fully_shaped))
        is_fatal = any(fault.is_fatal for fault in faults) and not is_excused
        return cls("failed" if is_fatal else "doubtful", (*(fault.text for fault in faults), cause.text), cause.name)

    @classmethod
    def in_summary(cls, summary: Mapping[str, Any]) -> "Verdict | None":
        """Version 0.1.0 judged no run but those that it failed."""
        if "verdict" in summary:
            return cls(summary["verdict"], tuple(summary["reasons"]), summary["cause"])
        return cls("failed", (summary["failure"],)) if summary.get("failure") else None

    def with_loose_pieces(self, share: float) -> "Verdict":
        if share < _LOOSE:
            return self
        text = (
            f"Loose pieces with {share:.0%} of the volume are left out of a print. If they stand on the table, "
            "--set export.pedestal_mm=2 joins them; if not, add photos of where they join."
        )
        grade: Literal["doubtful", "failed"] = "failed" if self.grade == "failed" else "doubtful"
        return replace(self, grade=grade, reasons=(*self.reasons, text), cause=self.cause or "pieces")

    def facts(self) -> dict[str, Any]:
        """Its part of summary.json."""
        failure = " ".join(self.reasons) if self.grade == "failed" else None
        return {"verdict": self.grade, "reasons": list(self.reasons), "cause": self.cause, "failure": failure}


def _few_steps(effort: Effort) -> Cause:
    if effort.is_hurried:
        return Cause(
            "few_steps",
            "There were too few steps to find the shape where stereo could not, and --is_continue does not make up "
            "for that. Train anew, without --end_iter or --time_budget.",
        )
    if effort.is_cut_short:
        return Cause(
            "few_steps",
            f"The time budget left {effort.steps} training steps, far fewer than planned, so the mesh is rough. "
            "Train on with --is_continue and no --time_budget.",
        )
    return Cause(
        "few_steps",
        f"After only {effort.steps} training steps the mesh is rough. Train again without --end_iter or --time_budget.",
    )
