"""The units of the input, as every result stores them."""

from __future__ import annotations

from dataclasses import asdict
from typing import TypedDict, cast

from .._units.record import Kind, Units


class UnitsRecord(TypedDict):
    """The fields are explained in `Units`."""

    kind: Kind
    base: float
    depth: float
    molecule: float
    totals_are_depth: bool
    is_discrete: bool


def write_units(units: Units) -> UnitsRecord:
    return cast("UnitsRecord", asdict(units))


def read_units(record: UnitsRecord) -> Units:
    return Units(
        kind=record["kind"],
        base=float(record["base"]),
        depth=float(record["depth"]),
        molecule=float(record["molecule"]),
        totals_are_depth=bool(record["totals_are_depth"]),
        is_discrete=bool(record["is_discrete"]),
    )
