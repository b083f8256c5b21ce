import importlib.util
from pathlib import Path

import pytest

pytestmark = pytest.mark.large


@pytest.fixture
def outputs_of(run, root):
    """Loads each model in BigDL, and runs it on one input."""
    folders = [
        folder for name in ("bigdl", "pyspark") for folder in importlib.util.find_spec(name).submodule_search_locations
    ]
    jars = ":".join(str(jar) for folder in folders for jar in sorted(Path(folder).rglob("*.jar")))

    def outputs(*models):
        lines = run("java", "-cp", jars, root / "testdata/bigdl/Models.java", "run", *models).splitlines()
        found = [line for line in lines if line.startswith("output ")]
        assert len(found) == len(models)
        return found

    return outputs


def test_bigdl_runs_our_copies(tensorctl, root, outputs_of):
    folder = root / "testdata/bigdl"
    names = ["sequential", "graph", "recurrent", "quantized", "separate"]
    for name in names:
        tensorctl("convert", folder / f"{name}.bigdl", f"{name}.tckpt", "--compress", "fast")
        tensorctl("convert", f"{name}.tckpt", f"{name}.bigdl", "--strict", "--check")
    sources = [f"{folder}/{name}.bigdl" for name in names]
    sources[-1] += f",{folder}/separate.bin"
    outputs = outputs_of(*sources, *(f"{name}.bigdl" for name in names))
    assert outputs[len(names) :] == outputs[: len(names)]
    assert len(set(outputs[:3])) == 3
