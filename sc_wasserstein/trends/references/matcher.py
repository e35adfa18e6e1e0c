"""Match references to one target. Experiments that share a baseline share the work on it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from .matches import Match, Matches
from .subpopulations import MatchedBaseline, Subpopulations

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..._workers import Workers
    from ..populations import Population


@dataclass(frozen=True)
class Matcher:
    """A target's subpopulations, and each reference's baseline beside them."""

    subpopulations: Subpopulations
    target: Match
    baselines: dict[Population, tuple[MatchedBaseline, Match]]

    @classmethod
    def fit(
        cls, target: Population, baselines: Sequence[Population], split: bool, workers: Workers
    ) -> Matcher:
        """All populations need coordinates. Unless the target is `split`, it is one subpopulation."""
        parts = Subpopulations.fit(
            target.coordinates, [cells.coordinates for cells in baselines], split=split
        )
        own = Match.of_parts(target, parts.labels)
        matched = workers.map(_match_baseline, baselines, parts, label="Matching")
        return cls(parts, own, dict(zip(baselines, matched, strict=True)))

    def matches(self, references: Sequence[Sequence[Population]], state: int, workers: Workers) -> Matches:
        """The references at baseline and in one later state."""
        tasks = [(self.baselines[course[0]][0], course[state]) for course in references]
        after = list(workers.map(_match_later, tasks, label="Matching"))
        return Matches(self.target, [self.baselines[course[0]][1] for course in references], after)


def _match_baseline(cells: Population, parts: Subpopulations) -> tuple[MatchedBaseline, Match]:
    baseline = parts.match(cells.coordinates)
    return baseline, Match.of(cells, baseline.weights())


def _match_later(task: tuple[MatchedBaseline, Population]) -> Match:
    baseline, cells = task
    return Match.of(cells, baseline.later_weights(cells.coordinates))
