"""The version of the stored format, and the one way from older versions to it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._matrices import in_memory

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    Migration = Callable[[Mapping[str, Any]], Mapping[str, Any]]

#: Written into every stored result. Raise it, with a migration, when a slot changes its meaning.
FORMAT_VERSION = 3
#: The fields that may be `None`. Older readers cannot open a file that holds one, so "" stands for it.
OPTIONAL = {
    *("layer", "fit", "pseudocount", "basis", "batch_weights", "landmark_values", "landmark_batches"),
    *("use_rep", "units", "control", "is_integer", "replicate_key", "gene_symbols"),
    *("condition_key", "case", "donor_key", "batch_key", "groupby"),
}


def storable(record: Mapping[str, Any]) -> dict[str, Any]:
    """The record as it goes into `.uns`."""
    return {
        name: storable(value) if isinstance(value, dict) else "" if value is None else value
        for name, value in record.items()
    }


def up_to_date(record: Mapping[str, Any], key: str, migrations: Mapping[int, Migration]) -> Any:
    """The record in `.uns[key]`, in today's format. The stored one is left as it is.

    `migrations[n]` makes a record of format n + 1 from one of format n. Where there is none, this
    kind of result did not change.
    """
    version = int(record["format_version"])
    if version > FORMAT_VERSION:
        raise ValueError(
            f".uns[{key!r}] has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade sc_wasserstein."
        )
    record = _loaded(record)
    for older in range(version, FORMAT_VERSION):
        record = migrations[older](record) if older in migrations else record
    return {**record, "format_version": FORMAT_VERSION}


def _loaded(value: Any) -> Any:
    """With its arrays and tables in memory, which in a lazy object they are not."""
    if isinstance(value, dict):
        return {name: None if _is_absent(name, item) else _loaded(item) for name, item in value.items()}
    return value.to_memory() if hasattr(value, "to_memory") else in_memory(value)


def _is_absent(name: str, value: Any) -> bool:
    return name in OPTIONAL and isinstance(value, str) and not value
