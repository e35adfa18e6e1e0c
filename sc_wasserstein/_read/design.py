"""Which cells belong to which group and state."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..trends.inputs.plates import in_like_shares
from .annotation import as_list, read_labels, require

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData


@dataclass(frozen=True)
class Design:
    """Groups followed from a baseline: through ordered states or, in a screen, to each perturbation."""

    group_key: str
    condition_key: str
    #: The baseline, and then the other states.
    order: list[Any]
    #: For each group, the ascending positions of its cells in each state.
    rows: dict[Any, list[np.ndarray]]
    is_screen: bool
    #: Whether the user listed the states, so that none may be left out.
    is_stated: bool
    #: The column that names plates or runs, and the code of each cell's.
    batch_key: str | None
    batches: np.ndarray | None

    @classmethod
    def read(
        cls,
        adata: AnnData,
        group_key: str,
        condition_key: str,
        order: Sequence[Any] | None,
        control: Any = None,
        batch_key: str | None = None,
    ) -> Design:
        """Check the keys and labels. Cells without a group, or in no state of `order`, belong to nothing."""
        groups, states = read_labels(adata, group_key), read_labels(adata, condition_key)
        if group_key == condition_key:
            raise ValueError(f"group_key and condition_key are both {group_key!r}. Name two columns.")
        if order is None and control is None:
            _require_states(states[groups.notna()])
        known = labels_of(states)
        chosen = [_find(state, known, condition_key) for state in _states(states, order, control)]
        if len(chosen) < 2 or len(set(chosen)) < len(chosen):
            raise ValueError(f"order needs two or more different states, baseline first, not {chosen}.")

        codes = pd.DataFrame({"group": groups.cat.codes.to_numpy(), "state": states.cat.codes.to_numpy()})
        cells, state_codes = codes.groupby(["group", "state"]).indices, [known.index(s) for s in chosen]
        rows = {
            group: [cells.get((code, state), np.arange(0)) for state in state_codes]
            for code, group in enumerate(labels_of(groups))
        }
        batches = None if batch_key is None else _read_batches(adata, batch_key, rows)
        is_screen, is_stated = control is not None, order is not None
        return cls(group_key, condition_key, chosen, rows, is_screen, is_stated, batch_key, batches)

    def group(self, label: Any) -> Any:
        """The group with this label, as the object spells it."""
        return _find(label, list(self.rows), self.group_key)

    def groups(self, labels: Any | Sequence[Any] | None, but: Any = None) -> list[Any]:
        """One group, several, or for `None` all except `but`."""
        if labels is None:
            return [group for group in self.rows if group != but]
        groups = list(dict.fromkeys(self.group(label) for label in as_list(labels)))
        if not groups:
            raise ValueError(f"The list of groups is empty. Name some of {self.groups(None, but)}.")
        if but in groups:
            raise ValueError(f"The target {but!r} cannot be its own reference. Leave it out of reference=.")
        return groups

    def for_target(self, target: Any) -> Design:
        """Without the states that are known only from the target's later cells, unless they were listed."""
        if self.is_stated or target is None:
            return self
        sizes = pd.DataFrame({group: list(map(len, course)) for group, course in self.rows.items()})
        in_others = sizes.loc[:, sizes.columns != target].any(axis=1)
        own_later = np.flatnonzero(list(map(len, self.rows[target])))[1:]
        known = [state for state in sizes.index if in_others[state] or state not in own_later]
        # With nothing left, the lack of references is what should be reported.
        return self.in_states(known) if len(known) > 1 else self

    def experiments(self, unseen: Any = None, *, stepwise: bool = False) -> list[Design]:
        """The courses that are predicted apart: each later state with the baseline.

        A `stepwise` method goes through the states in order, unless a screen or batches keep them apart.
        The group `unseen` is read at baseline only, and keeps all its batches.
        """
        if stepwise and not self.is_screen and self.batches is None:
            return [self]
        return [self.in_states([0, state])._within_batches(unseen) for state in range(1, len(self.order))]

    def _within_batches(self, unseen: Any) -> Design:
        if self.batches is None:
            return self
        rows = {
            group: course if group == unseen else in_like_shares(course, self.batches)
            for group, course in self.rows.items()
        }
        return replace(self, rows=rows)

    def in_states(self, states: Sequence[int]) -> Design:
        """With only the states at these positions."""
        rows = {group: [course[state] for state in states] for group, course in self.rows.items()}
        return replace(self, order=[self.order[state] for state in states], rows=rows)


def labels_of(column: pd.Series) -> list[Any]:
    """The categories of a column, as the user would write them."""
    return [as_written(label) for label in column.cat.categories.tolist()]


def as_written(label: Any) -> Any:
    """The label itself, except that a dose of 0.1 in single precision is 0.1 and not 0.10000000149."""
    if not isinstance(label, float | np.floating) or abs(float(label)) > 1e38:
        return label
    single = np.float32(label)
    return float(str(single)) if float(single) == label else label


def _states(states: pd.Series, order: Sequence[Any] | None, control: Any) -> list[Any]:
    labels = labels_of(states)
    if control is not None:
        if order is not None:
            raise ValueError(
                "Pass order for states that follow each other, or control for a screen; not both."
            )
        return [control, *(label for label in labels if label != as_written(control))]
    if isinstance(order, set | frozenset):
        raise ValueError("A set has no order. Pass order as a list, baseline first.")
    if order is not None:
        return as_list(order)
    if states.cat.ordered:
        _require_not_alphabetical(labels, states.name)
        return labels
    if pd.api.types.is_numeric_dtype(states.cat.categories):
        return sorted(labels)
    raise ValueError(
        f"The labels in .obs[{states.name!r}] have no order. If each is a perturbation of one control, "
        f"name that with control= (for an effect, list the control and one of them). "
        "If they follow each other, list them, baseline first: "
        f"rearrange order={labels} as needed."
    )


def _require_states(states: pd.Series) -> None:
    """Untreated cells often have no dose, and the lowest dose would then pass for the baseline."""
    if n_missing := states.isna().sum():
        raise ValueError(
            f"{n_missing:,} cells have no value in .obs[{states.name!r}]. If they are the untreated ones, "
            "give them a value such as 0. To leave them out, list the states with order=."
        )


def _require_not_alphabetical(labels: list[Any], key: Any) -> None:
    """Text that was sorted by a program puts "120" before "24"."""
    if not all(isinstance(label, str) for label in labels) or labels != sorted(labels):
        return
    parts = {label: re.split(r"(\d+\.?\d*)", label) for label in labels}
    by_number = sorted(labels, key=lambda x: [float(p) if i % 2 else p for i, p in enumerate(parts[x])])
    if by_number != labels:
        raise ValueError(
            f"The labels in .obs[{key!r}] are ordered as text, {labels}, and not by their numbers. "
            f"List them, baseline first, as in order={by_number}."
        )


def _read_batches(adata: AnnData, key: str, rows: dict[Any, list[np.ndarray]]) -> np.ndarray:
    codes = read_labels(adata, key).cat.codes.to_numpy()
    if n_missing := sum((codes[cells] < 0).sum() for course in rows.values() for cells in course):
        raise ValueError(f"{n_missing:,} cells have no batch in .obs[{key!r}]. Label or remove them.")
    return codes


def _find(label: Any, options: list[Any], key: str) -> Any:
    require(as_written(label), options, f"{key!r} label")
    return options[options.index(as_written(label))]
