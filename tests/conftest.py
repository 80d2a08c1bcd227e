"""No test may reach a real provider or depend on the developer's own settings."""

import gc
import os
import signal
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from planloom import Engine, ModelError
from planloom.models.encoder import Encoder
from planloom.models.local import DEFAULT_ENCODER
from tests.support.mariadb import running_mariadb
from tests.support.postgres import running_postgres
from tests.support.programs import unavailable
from tests.support.s3 import keep_aws_offline, running_s3
from tests.support.scripted import Script

pytest.register_assert_rewrite("tests.support.assistant", "tests.support.schemas")

settings.register_profile("planloom", derandomize=True, deadline=None, database=None, max_examples=100)
settings.register_profile("quick", settings.get_profile("planloom"), max_examples=10)
settings.load_profile("planloom")

# Each needs another program, a download or a public data set, or takes seconds to start.
SLOW_FIXTURES = {"postgres", "mariadb", "s3", "running_chromium", "embedded_model", "public_data", "start_server"}

OUTSIDE = ("ANTHROPIC_", "OPENAI_", "OLLAMA_", "SALESFORCE_", "PLANLOOM_")
for name in [name for name in os.environ if name.startswith(OUTSIDE)]:
    del os.environ[name]
os.environ["ANTHROPIC_CONFIG_DIR"] = str(Path(__file__).parent / "no-such-profile")
keep_aws_offline()
# A shell starts a background command with Ctrl-C ignored, which its children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--shared-workspace", action="store_true", help="keep every test's workspace in PostgreSQL and S3")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    # What is loaded by now lives to the end, so each full garbage collection would go through it for nothing.
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _placer(request):
    if not request.config.getoption("--shared-workspace"):
        yield None
        return
    from tests.support.everywhere import Placer

    with Placer(request.getfixturevalue("postgres"), request.getfixturevalue("s3")).placing() as placer:
        yield placer


@pytest.fixture(autouse=True)
def _placed(request, _placer):
    if _placer and request.node.get_closest_marker("own_storage"):
        pytest.skip("it relies on where its workspace is kept")
    with _placer.one_test() if _placer else nullcontext():
        yield


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with running_mariadb() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with running_s3() as server:
        yield server


@pytest.fixture
def shared(postgres, s3):
    """The settings of a new workspace on PostgreSQL and S3."""
    return {"database": postgres.url(postgres.create()), "blobs": s3.create()}


@pytest.fixture(scope="session")
def embedded_model():
    """Downloads the default encoder, unless it is cached."""
    if not all(map(find_spec, ["huggingface_hub", "onnxruntime", "tokenizers"])):
        unavailable('the "local" extra is not installed')
    try:
        Encoder(DEFAULT_ENCODER)
    except ModelError as error:
        if "could not be downloaded" not in str(error):
            raise
        unavailable(str(error))


@pytest.fixture
def public_data():
    """The folder of public data sets, which is not part of the project."""
    folder = Path(os.environ.get("PUBLIC_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent: set PUBLIC_DATA to their folder")
    return folder


@pytest.fixture
def script():
    """Give `script.model` to an Engine, and call `script(...)` with its next replies."""
    return Script()


@pytest.fixture
def workspace(tmp_path):
    return tmp_path / "workspace"


@pytest.fixture
def make_engine(workspace):
    """Makes Engines on one temporary workspace, and closes them afterwards."""
    engines = []

    def make(workspace=workspace, **arguments):
        engines.append(Engine(workspace, **arguments))
        return engines[-1]

    yield make
    for engine in engines:
        engine.close()


@pytest.fixture
def engine(make_engine):
    return make_engine()
