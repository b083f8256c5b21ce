"""The fixtures of the formats that are folders, or whose index lies all over a file, from a real S3 server."""

from pathlib import Path

import pytest
from helpers import report, tensorctl

TESTDATA = Path(__file__).resolve().parents[2] / "testdata"


@pytest.mark.parametrize("folder", ["deepspeed", "pytorch_ranks", "jax", "hdf5", "tflite", "archives"])
def test_fixtures_read_from_s3_as_their_frameworks_read_them(bucket, folder):
    bucket.put(TESTDATA / folder, folder)
    for expected in (TESTDATA / folder).glob("*.expected"):
        url = f"{bucket.url}/{folder}/{expected.stem}"
        tensors = report("inspect", url, "--hash")["tensors"]
        found = sorted(f"{each['xxh128']} {each['dtype']} {each['shape']} {each['name']}" for each in tensors)
        assert found == expected.read_text().splitlines(), url
        tensorctl("verify", url)
