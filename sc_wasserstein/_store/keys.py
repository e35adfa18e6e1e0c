"""The names of the slots that results are stored in."""

from __future__ import annotations

from dataclasses import dataclass

#: Where scanpy keeps a UMAP, in `.obsm`.
UMAP = "X_umap"


class Predicted:
    """The slots of a predicted population."""

    #: In `.uns`.
    RECORD = "parallel_trends"
    EFFECT = "treatment_effect"
    #: In `.obs`.
    SOURCE = "source_cell"
    USED = "trends_used"
    UNMATCHED = "trends_unmatched"
    TOTAL = "trends_total"
    SUBPOPULATION = "trends_subpopulation"
    #: In `.obsm`.
    COORDINATES = "X_trends"
    DISPLACEMENT = "trends_displacement"
    PROJECTION = "trends_projection"
    #: In `.var`.
    CENTRE = "trends_centre"
    #: In `.varm`.
    LOADINGS = "trends_loadings"
    ERROR = "trends_error"
    BY_SUBPOPULATION = tuple(f"trends_subpopulation_{name}" for name in ("means", "errors", "variances"))
    #: In `.varm` for each population, and in `.layers` for each row.
    CHANGE = "trends_change"


@dataclass(frozen=True)
class Keys:
    """The slots of the singular vectors stored under `name`."""

    #: In `.uns`, `.obsp` and `.varp`.
    name: str
    #: In `.obsp`.
    distances: str
    connectivities: str
    #: In `.obsm`.
    coordinates: str
    profiles: str
    module_scores: str
    uncorrected: str
    #: In `.obs`, with batches.
    batch: str
    matched: str
    #: In `.obs` and `.var`.
    used: str
    fit: str
    #: In `.obs`.
    total: str
    #: In `.var`.
    signal: str
    module: str
    #: In `.uns`.
    modules: str
    #: In `.obs` and `.uns` of mapped cells.
    novelty: str
    mapping: str

    @classmethod
    def of(cls, name: str) -> Keys:
        if not name or "/" in name:
            raise ValueError(f"key_added={name!r} could not be saved to a file. Pass a name with no '/'.")
        return cls(
            name,
            distances=f"{name}_distances",
            connectivities=f"{name}_connectivities",
            coordinates=f"X_{name}",
            profiles=f"{name}_profiles",
            module_scores=f"{name}_module_scores",
            uncorrected=f"{name}_uncorrected",
            batch=f"{name}_batch",
            matched=f"{name}_matched",
            used=f"{name}_used",
            fit=f"{name}_fit",
            total=f"{name}_total",
            signal=f"{name}_signal",
            module=f"{name}_module",
            modules=f"{name}_modules",
            novelty=f"{name}_novelty",
            mapping=f"{name}_mapping",
        )

    @property
    def prefix(self) -> str:
        """What begins the columns of `.obs` that are named after modules or labels."""
        return f"{self.name}_"

    def transferred(self, label: str) -> tuple[str, str, str]:
        """In `.obs` of mapped cells: a label or "unknown", the confidence in the best label, and that."""
        return f"{self.prefix}{label}", f"{self.prefix}{label}_confidence", f"{self.prefix}{label}_nearest"


@dataclass(frozen=True)
class SampleKeys:
    """The slots of a comparison of samples, which begin with the name of its singular vectors."""

    #: In `.uns`.
    record: str
    #: In `.obs`: the state at the main scale. In `.obsm`: a table of the states at all scales.
    state: str
    states: str
    #: In `.obs`, with a condition.
    abundance: str
    abundance_q: str
    shift: str
    shift_q: str

    @classmethod
    def of(cls, name: str) -> SampleKeys:
        slots = ("samples", "shared_state", "shared_states", "abundance", "abundance_q", "shift", "shift_q")
        return cls(*(Keys.of(name).prefix + slot for slot in slots))

    @property
    def columns(self) -> list[str]:
        return [self.state, self.abundance, self.abundance_q, self.shift, self.shift_q]
