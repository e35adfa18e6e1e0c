"""Groups that were seen in the same states, made comparable."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from ..._workers import Workers
from .depth import thinnings

if TYPE_CHECKING:
    from ..populations import Population
    from .depth import Thinning
    from .sample import Sample


@dataclass(frozen=True)
class Experiment:
    """For each group, its sample in each state that was read, baseline first."""

    samples: list[list[Sample]]
    seed: int

    @cached_property
    def thinnings(self) -> list[list[Thinning]]:
        """What brings each group's states to the depth of its shallowest."""
        return [thinnings(course) for course in self.samples]

    def baseline(self, group: int) -> Population:
        """A group's first state as it was sequenced, and so without any trace of its others."""
        return self.samples[group][0].population

    def course(self, group: int) -> list[Population]:
        """A group's states at one depth."""
        pairs = zip(self.samples[group], self.thinnings[group], strict=True)
        return [thin(sample, self.seed).population for sample, thin in pairs]

    def references(self, but: int = 0, n_jobs: int | None = 1) -> list[list[Population]]:
        """The course of every group but one, which by default is the target."""
        others = [group for group in range(len(self.samples)) if group != but]
        return list(Workers(n_jobs).map(self.course, others))
