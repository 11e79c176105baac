import os
import secrets

# Before pyarrow's S3 client starts, so that it never asks a cloud's metadata service anything.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

import pytest
from pyarrow.fs import AwsStandardS3RetryStrategy

from snapshot._storage import retries
from tests.with_store.server import ACCESS_KEY, HOST, REGION, SECRET_KEY, Proxy, connect, seaweedfs

BUCKET = "bucket"


@pytest.fixture(scope="session")
def _proxy(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as port, Proxy(port) as proxy:
        connect(proxy.server_port, allow_bucket_creation=True).create_dir(BUCKET)
        yield proxy
        proxy.shutdown()


@pytest.fixture
def proxy(_proxy, monkeypatch):
    monkeypatch.setattr(retries, "sleep", lambda seconds: None)
    _proxy.reset()
    return _proxy


@pytest.fixture
def s3(proxy):
    """A client that retries nothing itself, so that each retry seen is ours."""
    return connect(proxy.server_port, retry_strategy=AwsStandardS3RetryStrategy(max_attempts=1))


@pytest.fixture
def path():
    return f"{BUCKET}/{secrets.token_hex(4)}"


@pytest.fixture
def url_of(proxy):
    query = f"region={REGION}&scheme=http&endpoint_override={HOST}:{proxy.server_port}"
    return lambda path, secret=SECRET_KEY: f"s3://{ACCESS_KEY}:{secret}@{path}?{query}"
