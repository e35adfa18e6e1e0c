"""A MuData gets one answer from every function that reads a user's cells."""

import inspect
from types import SimpleNamespace

import pandas as pd
import pytest
from anndata import AnnData

import sc_wasserstein as sw

READERS = {
    f"{namespace}.{name}": function
    for namespace in ("tl", "pl", "get")
    for name, function in inspect.getmembers(getattr(sw, namespace), inspect.isfunction)
    if "adata" in inspect.signature(function).parameters
}
#: What mudata's class shows of itself, which spares the tests that package.
MUDATA = SimpleNamespace(
    mod={"rna": AnnData(), "prot": AnnData()}, obs=pd.DataFrame(), uns={}, X=None, layers=None
)


@pytest.mark.parametrize("name", READERS)
def test_a_mudata_is_told_to_pass_one_modality(name):
    _, *others = inspect.signature(READERS[name]).parameters.values()
    required = {other.name: other.name for other in others if other.default is other.empty}
    if "reference" in required:
        required["reference"] = MUDATA
    with pytest.raises(TypeError, match=r"one modality, such as mdata\['rna'\]"):
        READERS[name](MUDATA, **required)
