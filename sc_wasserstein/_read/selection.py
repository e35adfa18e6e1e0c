"""Which groups have enough cells to take part, and what to tell the user about the others."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._limits import sample
from .._report import warn

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from .design import Design

# Means and quantiles are cheap beside plans, so they rest on more cells.
READ_PER_MATCHED = 5
TINY = 20
#: A message names at most this many groups.
MAX_NAMED = 10


@dataclass(frozen=True)
class Selection:
    """The cells of one experiment: the target's, if there is one, and then each reference's."""

    design: Design
    target: Any
    #: For each group, the ascending positions of its cells in each state that is read.
    rows: dict[Any, list[np.ndarray]]

    @classmethod
    def of(
        cls, design: Design, target: Any, reference: Any, is_observed: bool, max_cells: int, seed: int
    ) -> Selection:
        """All the target's cells, at baseline unless it `is_observed`, and a sample of each reference."""
        rows = {} if target is None else {target: design.rows[target][: None if is_observed else 1]}
        for group in design.groups(reference, but=target):
            rows[group] = [sample_to_read(cells, max_cells, seed) for cells in design.rows[group]]
        return cls(design, target, rows)

    def keeping(self, is_usable: Callable[[np.ndarray], np.ndarray]) -> Selection:
        """Without the cells that cannot be used."""
        rows = {group: [cells[is_usable(cells)] for cells in course] for group, course in self.rows.items()}
        return replace(self, rows=rows)

    @property
    def complete(self) -> dict[Any, list[np.ndarray]]:
        """The groups with two cells in every state."""
        return {group: course for group, course in self.rows.items() if min(map(len, course)) >= 2}

    @property
    def incomplete(self) -> list[Any]:
        complete = self.complete
        return [group for group in self.rows if group not in complete]

    def describe(self, groups: Sequence[Any]) -> list[str]:
        """The size of each group's smallest state."""
        sizes = {group: [len(cells) for cells in self.rows[group]] for group in groups}
        return [f"{g!r} has {min(n)} in {self.design.order[np.argmin(n)]!r}" for g, n in sizes.items()]

    def advice(self) -> str:
        """The longest order from the baseline that an incomplete group could serve, or the batches' part."""
        if self.design.batch_key is not None:
            return f" Only cells count whose {self.design.batch_key!r} also holds their group's other state."
        orders = {
            group: [state for state, cells in zip(self.design.order, course, strict=True) if len(cells) >= 2]
            for group in self.incomplete
            if len((course := self.rows[group])[0]) >= 2
        }
        best = max(orders, key=lambda group: len(orders[group]), default=None)
        return f" To use {best!r}, pass order={orders[best]}." if len(orders.get(best, [])) >= 2 else ""


def sample_to_read(rows: np.ndarray, max_cells: int, seed: int) -> np.ndarray:
    """The cells that are read of a reference's population."""
    return rows[sample(len(rows), READ_PER_MATCHED * max_cells, seed)]


def workable(experiments: Sequence[Selection]) -> list[Selection]:
    """The experiments that have a reference. Only a screen may lose some, and the target must have cells."""
    for selection in experiments:
        if selection.target is not None and selection.target in selection.incomplete:
            (sizes,) = selection.describe([selection.target])
            raise ValueError(
                f"The target needs two usable cells in each state, but {sizes}. Choose another target, or "
                f"check that the baseline is the right state.{selection.advice()}"
            )
    kept = [selection for selection in experiments if len(selection.complete) >= 2]
    if not kept or (len(kept) < len(experiments) and not kept[0].design.is_screen):
        first = next(selection for selection in experiments if len(selection.complete) < 2)
        others = first.describe([group for group in first.incomplete if group != first.target])
        raise ValueError(
            f"No reference is left: {_listed(others) or 'there is no other group'}. "
            f"A reference needs at least two usable cells in each of {first.design.order}.{first.advice()}"
            + (" Leave the later state out of order=." if kept else "")
        )
    lost = [repr(one.design.order[1]) for one in experiments if len(one.complete) < 2]
    if lost and kept[0].design.batch_key is not None:
        warn(f"No reference is left for {_listed(lost)}, so there is no result.{kept[0].advice()}")
    return kept


def doubts(experiments: Sequence[Selection]) -> list[str]:
    """Warnings about groups that were left out or are tiny. In a screen, groups often lack a perturbation."""
    messages, tiny = [], []
    for selection in experiments:
        if selection.incomplete and not selection.design.is_screen:
            sizes = _listed(selection.describe(selection.incomplete))
            where = f"Left out of {selection.design.order}" if len(experiments) > 1 else "Left out"
            messages.append(
                f"{where} for want of two usable cells in each state: {sizes}.{selection.advice()}"
            )
        tiny += selection.describe(
            [g for g, course in selection.complete.items() if min(map(len, course)) < TINY]
        )
    if tiny:
        messages.append(f"Tiny groups, of fewer than {TINY} cells, make predictions noisy: {_listed(tiny)}.")
    return messages


def _listed(items: Sequence[str]) -> str:
    distinct = sorted(set(items))
    more = f", and {len(distinct) - MAX_NAMED} more" if len(distinct) > MAX_NAMED else ""
    return ", ".join(distinct[:MAX_NAMED]) + more
