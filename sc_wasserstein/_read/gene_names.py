"""Find one object's genes among another's, which may spell them differently."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from collections.abc import Iterable


def positions_of(names: Iterable[str], among: Iterable[str]) -> np.ndarray:
    """Where each name is, or −1. A name that repeats is found copy by copy."""
    return _numbered(among).get_indexer(_numbered(names))


def positions_by_any_spelling(names: Iterable[str], among: Iterable[str]) -> np.ndarray:
    """`positions_of`, but case, versions and a genome's prefix may differ wherever that leaves no doubt."""
    own, others = _plain(names), _plain(among)
    exact = positions_of(names, among)
    is_free = ~np.isin(np.arange(len(others)), exact) & ~others.duplicated(keep=False)
    loose = np.r_[np.flatnonzero(is_free), -1][others[is_free].get_indexer(own)]
    return np.where((exact >= 0) | own.duplicated(keep=False), exact, loose)


def _plain(names: Iterable[str]) -> pd.Index:
    """In capitals, without Ensembl's versions, and without a prefix such as "GRCh38_" that all share."""
    listed = list(map(str, names))
    prefix = re.findall(r"^[^_]+_+|^", listed[0])[0]
    is_shared = all(name.startswith(prefix) for name in listed)
    plain = pd.Index(listed, dtype=object).str[len(prefix) * is_shared :].str.upper()
    return plain.str.replace(r"^(ENS[A-Z]*\d+)\.\d+$", r"\1", regex=True)


def _numbered(names: Iterable[str]) -> pd.MultiIndex:
    """Each name with the number of its copies before it, which tells repeated names apart."""
    series = pd.Series(list(names), dtype=object)
    return pd.MultiIndex.from_arrays([series, series.groupby(series).cumcount()])
