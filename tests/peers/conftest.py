import os
import uuid

import pytest
from remote_servers import MINIO, Minio, Server, aws_variables


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def away_from_the_cloud(tmp_path, monkeypatch):
    """No test sees the user's AWS settings, and an s3:// URL leads to loopback even in a test that did not mean to."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:0")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws-credentials"))


@pytest.fixture
def serve():
    """Starts servers on loopback that answer with a function of the test."""
    servers = []

    def start(answer, **options):
        servers.append(Server(answer, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    if not MINIO:
        pytest.skip("MinIO is not installed; tools/dev test-peers installs it")
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def bucket(minio, monkeypatch, away_from_the_cloud):
    """An empty bucket on MinIO, with the variables that lead there."""
    for name, value in aws_variables(minio.url).items():
        monkeypatch.setenv(name, value)
    made = minio.bucket(f"test-{uuid.uuid4().hex[:12]}")
    yield made
    made.empty()
