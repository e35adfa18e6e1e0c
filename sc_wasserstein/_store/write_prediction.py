"""Write predictions as one new AnnData, in the input's genes and units."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from scipy import sparse

from .._matrices import spread
from .._read.annotation import read_table
from .._units.record import row_totals
from .keys import Predicted
from .prediction_schema import AxesRecord, PredictionParams, PredictionRecord, axes_record
from .units import write_units
from .versions import FORMAT_VERSION, storable

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._read.study import Study
    from .._workers import Workers
    from ..trends import Prediction, Recipe
    from ..trends.inputs.sample import Sample
    from ..trends.references.intervals import Uncertainty

#: A column belongs to the state if less than this share of a reference's labels are the same in two states.
SHARED_LABELS = 0.1


@dataclass(frozen=True)
class _Block:
    """One target in one state: a row for each of its baseline cells, the unused ones too."""

    study: Study
    prediction: Prediction
    #: The state's position in the study's order.
    state: int
    #: The position in the input of each row's source cell.
    sources: np.ndarray
    is_used: np.ndarray
    is_unmatched: np.ndarray
    values: sparse.csr_array
    outside: np.ndarray
    obsm: dict[str, np.ndarray]
    #: The change in each gene's mean, and each row less its source cell, on the common scale.
    change: np.ndarray
    row_changes: sparse.csr_array
    subpopulations: np.ndarray
    uncertainty: Uncertainty

    @property
    def labels(self) -> tuple[str, str]:
        return str(self.study.groups[0]), str(self.study.design.order[self.state])


def write_predictions(
    adata: AnnData,
    results: Sequence[tuple[Study, Sample, Prediction]],
    method: str,
    recipe: Recipe,
    workers: Workers,
) -> AnnData:
    """A block of rows for each result and each of its later states. Its sample is the target's baseline."""
    tasks = [(*result, state) for result in results for state in range(1, len(result[0].design.order))]
    blocks = list(workers.map(_block, tasks, recipe, label="Writing"))
    cells = blocks[0].study.cells
    values = sparse.vstack([block.values for block in blocks], format="csr")
    is_dense = cells.expression.is_signed or isinstance(cells.expression.source, np.ndarray)
    as_input = sparse.csr_array.toarray if is_dense else sparse.csr_matrix
    predicted = AnnData(as_input(values))
    changes = sparse.vstack([block.row_changes for block in blocks], format="csr")
    predicted.layers[Predicted.CHANGE] = as_input(changes)
    predicted.obs, predicted.var = _obs(adata, blocks), read_table(adata.var)[cells.is_gene].copy()
    if blocks[0].study.units.kind == "counts":
        outside = np.concatenate([block.outside for block in blocks])
        predicted.obs[Predicted.TOTAL] = row_totals(values) + outside

    for key in blocks[0].obsm:
        predicted.obsm[key] = np.vstack([block.obsm[key] for block in blocks])
    predicted.varm[Predicted.CHANGE] = np.column_stack([block.change for block in blocks])
    predicted.varm[Predicted.ERROR] = np.column_stack(
        [block.uncertainty.scale(block.uncertainty.sizes) for block in blocks]
    )
    by_subpopulation = zip(*(block.uncertainty.by_subpopulation() for block in blocks), strict=True)
    for key, arrays in zip(Predicted.BY_SUBPOPULATION, by_subpopulation, strict=True):
        predicted.varm[key] = np.vstack(arrays, dtype=np.float32).T
    record = _record(blocks, make_index_unique(predicted.var_names), method, recipe)
    if len(record["axes"]) == 1 and (components := blocks[0].prediction.components) is not None:
        predicted.var[Predicted.CENTRE] = components.centre
        predicted.varm[Predicted.LOADINGS] = components.loadings
    for key in {f"{column}_colors" for column in predicted.obs.columns}.intersection(adata.uns):
        predicted.uns[key] = np.array(adata.uns[key], dtype=object)
    predicted.uns[Predicted.RECORD] = storable(record)
    return predicted


def _block(task: tuple[Study, Sample, Prediction, int], recipe: Recipe) -> _Block:
    study, start, prediction, state = task
    rows, moved_rows = study.design.rows[study.groups[0]][0], study.rows[0][0]
    is_used = np.isin(rows, moved_rows)
    used = np.flatnonzero(is_used)
    later, sources = prediction.states[state - 1], prediction.sources[state - 1]
    source_rows = rows.copy()
    source_rows[used] = moved_rows[sources]

    # Everything that describes the prediction is taken from the values that the user gets.
    returned = start.holding(later, sources, np.random.default_rng([recipe.seed, state])).as_given()
    before, after = start.as_given().population, returned.population
    values = returned.values
    if not is_used.all():
        values = spread(values, used, len(rows))
        values += spread(study.cells.values(rows[~is_used]), np.flatnonzero(~is_used), len(rows))

    obsm, coordinates = {}, later.coordinates
    if prediction.components is not None:
        obsm[Predicted.PROJECTION] = prediction.components.project(after.values)
        coordinates = obsm[Predicted.PROJECTION] if recipe.quantiles else coordinates
    obsm[study.cells.use_rep or Predicted.COORDINATES] = coordinates
    obsm[Predicted.DISPLACEMENT] = coordinates - prediction.baseline.coordinates[sources]
    return _Block(
        study,
        prediction,
        state,
        source_rows,
        is_used,
        is_unmatched=spread(prediction.unmatched[sources], used, len(rows), fill=False),
        values=values,
        outside=spread(returned.outside, used, len(rows)),
        obsm={key: spread(points, used, len(rows), fill=np.nan) for key, points in obsm.items()},
        change=np.where(prediction.is_predicted, after.moments.mean - before.moments.mean, np.nan),
        row_changes=spread(after.values - before.values[sources], used, len(rows)),
        subpopulations=spread(prediction.subpopulations[sources], used, len(rows), fill=-1),
        uncertainty=prediction.uncertainty[state - 1],
    )


def _obs(adata: AnnData, blocks: Sequence[_Block]) -> pd.DataFrame:
    """The source cells' columns with the new state. Any that it contradicts get the prefix "source_"."""
    table, design = pd.DataFrame(read_table(adata.obs)), blocks[0].study.design
    obs = table.iloc[np.concatenate([block.sources for block in blocks])]
    others = table.drop(columns=[design.group_key, design.condition_key])
    stale = {name for block in blocks for name in _columns_of_the_state(others, block)}
    obs = obs.rename(columns={name: f"source_{name}" for name in stale if f"source_{name}" not in obs})

    sizes = [len(block.sources) for block in blocks]
    # A reference cell in each state gives its label, in the column's own type.
    examples = [block.study.rows[1][block.state][0] for block in blocks]
    obs[design.condition_key] = table[design.condition_key].array[np.repeat(examples, sizes)]
    obs[Predicted.SOURCE] = obs.index.to_numpy(dtype=object)
    obs[Predicted.USED] = np.concatenate([block.is_used for block in blocks])
    obs[Predicted.UNMATCHED] = np.concatenate([block.is_unmatched for block in blocks])
    obs[Predicted.SUBPOPULATION] = np.concatenate([block.subpopulations for block in blocks])
    states = np.repeat([block.labels[1] for block in blocks], sizes)
    names = [f"{cell}:{state}" for cell, state in zip(obs.index, states, strict=True)]
    return obs.set_axis(make_index_unique(pd.Index(names, dtype=object)))


def _columns_of_the_state(table: pd.DataFrame, block: _Block) -> list[Any]:
    """The columns, such as a sample or a dose, whose few labels tell a reference's states apart."""
    course = block.study.rows[1 + int(block.prediction.weights.argmax())]
    before, after = course[0], course[block.state]
    names = []
    for name, column in table.iloc[np.r_[before, after]].items():
        codes, labels = pd.factorize(column, use_na_sentinel=False)
        shares = [
            np.bincount(part, minlength=len(labels)) / len(part) for part in np.split(codes, [len(before)])
        ]
        if len(labels) <= max(len(codes) / 10, 2) and np.minimum(*shares).sum() < SHARED_LABELS:
            names.append(name)
    return names


def _record(blocks: Sequence[_Block], genes: pd.Index, method: str, recipe: Recipe) -> PredictionRecord:
    study, design = blocks[0].study, blocks[0].study.design
    populations = pd.DataFrame([block.labels for block in blocks], columns=["group", "state"], dtype=object)
    populations["depth"] = [block.study.units.depth for block in blocks]
    targets, first_state = populations["group"].unique(), str(design.order[0])
    record = PredictionRecord(
        format_version=FORMAT_VERSION,
        params=PredictionParams(
            group_key=design.group_key,
            target=targets[0] if len(targets) == 1 else targets,
            condition_key=design.condition_key,
            order=np.array([first_state, *populations["state"].unique()], dtype=object),
            control=first_state if design.is_screen else None,
            layer=study.cells.layer,
            use_rep=study.cells.use_rep,
            units=study.cells.stated,
            method=method,
            n_steps=recipe.n_steps,
            max_cells=recipe.max_cells,
            random_state=recipe.seed,
        ),
        units=write_units(study.units),
        transform="log_normalise" if study.units.kind == "counts" else "none",
        n_genes=len(genes),
        has_outside=bool(study.cells.outside.any()),
        is_integer=study.cells.expression.is_integer,
        populations=populations.rename(index=str),
        sharpness=np.array([block.prediction.sharpness for block in blocks]),
        persistence=np.array([block.prediction.persistence[block.state - 1] for block in blocks]),
        interval_widths=np.array([block.uncertainty.widths for block in blocks]),
        subpopulations=_subpopulations(blocks),
        mix_scatter=np.array([block.uncertainty.mix_scatter for block in blocks]),
        weights=_weights(blocks),
        axes=_axes(blocks, genes),
    )
    if design.batch_key is not None:
        record["params"]["batch_key"] = design.batch_key
    if study.units.kind == "counts":
        record["depth"] = study.units.depth
    return record


def _subpopulations(blocks: Sequence[_Block]) -> pd.DataFrame:
    tables = []
    for position, block in enumerate(blocks):
        growth = block.uncertainty.sizes / np.bincount(block.prediction.subpopulations)
        tables.append(
            pd.DataFrame({"population": position, "size": block.uncertainty.sizes, "growth": growth})
        )
    return pd.concat(tables, ignore_index=True).rename(index=str)


def _weights(blocks: Sequence[_Block]) -> pd.DataFrame:
    """A row for each reference, target and perturbation. The states of a course are averaged."""
    tables = defaultdict(list)
    for block in blocks:
        group, state = block.labels
        references = pd.Index([str(label) for label in block.study.groups[1:]], object, name="reference")
        perturbation = state if block.study.design.is_screen else ""
        tables[group, perturbation].append(pd.Series(block.prediction.weights, references))
    return pd.concat(
        pd.DataFrame(
            {"weight": pd.concat(states, axis=1).fillna(0).mean(axis=1), "group": group, "perturbation": name}
        )
        for (group, name), states in tables.items()
    )


def _axes(blocks: Sequence[_Block], genes: pd.Index) -> dict[str, AxesRecord]:
    by_target = {block.labels[0]: block.prediction.components for block in blocks}
    return {
        str(position): axes_record(genes, components.centre, components.loadings)
        for position, components in enumerate(by_target.values())
        if components is not None
    }
