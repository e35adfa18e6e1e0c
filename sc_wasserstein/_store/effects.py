"""What `tl.treatment_effect` stores beside its counterfactual cells."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypedDict

from .keys import Predicted
from .versions import FORMAT_VERSION, storable, up_to_date

if TYPE_CHECKING:
    from collections.abc import Mapping

    import pandas as pd
    from anndata import AnnData

Independent = Literal["cells", "replicates", "groups"]


class EffectParams(TypedDict):
    """The arguments of the call that the prediction's record does not hold."""

    level: float
    replicate_key: str | None
    gene_symbols: str | None


class EffectRecord(TypedDict):
    """`.uns["treatment_effect"]`. The units of the input are in the prediction's record."""

    format_version: int
    params: EffectParams
    #: The largest units whose variation the intervals cover.
    independent: Independent
    #: state, period, gene, observed, counterfactual, effect, low, high, p_value, q_value.
    genes: pd.DataFrame
    #: state, period, energy_distance, low, high, p_value.
    populations: pd.DataFrame


def write_effect(
    result: AnnData,
    genes: pd.DataFrame,
    populations: pd.DataFrame,
    independent: Independent,
    params: EffectParams,
) -> None:
    record = EffectRecord(
        format_version=FORMAT_VERSION,
        params=params,
        independent=independent,
        genes=genes,
        populations=populations,
    )
    result.uns[Predicted.EFFECT] = storable(record)


def read_effect(result: AnnData) -> EffectRecord:
    """The record in today's format."""
    if Predicted.EFFECT not in result.uns:
        raise ValueError(
            "There is no .uns['treatment_effect']. Pass the object that sw.tl.treatment_effect returns."
        )
    return up_to_date(result.uns[Predicted.EFFECT], Predicted.EFFECT, {1: _from_format_1})


def _from_format_1(record: Mapping[str, Any]) -> EffectRecord:
    """Format 1 never counted groups as independent, however many references it had."""
    replicate_key = record["params"].get("replicate_key")
    return EffectRecord(
        format_version=2,
        params=EffectParams(
            level=float(record["params"]["level"]), replicate_key=replicate_key, gene_symbols=None
        ),
        independent="cells" if replicate_key is None else "replicates",
        genes=record["genes"],
        populations=record["populations"],
    )
