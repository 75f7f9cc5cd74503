import functools
import os
from pathlib import Path

import pytest
from huggingface_hub.errors import HfHubHTTPError

from tests.harness import BIN, DEMO_MODEL, DEVICE, Sweep, download
from tests.reference.biased_model import save_biased_model
from tests.reference.published_models import save_published_models
from tests.reference.small_models import save_small_model


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    """A function from a family to the folder of its small model."""
    return functools.cache(lambda family: save_small_model(family, tmp_path_factory.mktemp(family)))


@pytest.fixture(scope="session")
def llama(small_model):
    return small_model("llama")


@pytest.fixture(scope="session")
def slow_model(tmp_path_factory):
    """Large enough for threads and batch shapes to matter, and for a run to last a few seconds."""
    shape = {"hidden_size": 192, "intermediate_size": 512, "num_hidden_layers": 6}
    return save_small_model("mistral", tmp_path_factory.mktemp("slow"), sliding_window=None, **shape)


@pytest.fixture(scope="session")
def biased_model(tmp_path_factory):
    return save_biased_model(tmp_path_factory.mktemp("biased"))


@pytest.fixture(scope="session")
def real_model():
    """A function from a Hub id to its folder."""

    @functools.cache
    def folder_of(name):
        try:
            return download(name)
        except HfHubHTTPError as error:
            if name != DEMO_MODEL:
                raise
            pytest.skip(f"the Hub does not serve {name}: {error}")

    return folder_of


@pytest.fixture(scope="session")
def outside_data():
    if not os.environ.get("PATCHSWEEP_TEST_DATA"):
        pytest.skip("PATCHSWEEP_TEST_DATA is not set")
    return Path(os.environ["PATCHSWEEP_TEST_DATA"])


@pytest.fixture(scope="session")
def published(outside_data, tmp_path_factory):
    return save_published_models(outside_data, tmp_path_factory.mktemp("published"))


@pytest.fixture(scope="session")
def simulated():
    if not (BIN / "patchsweep-simulated").exists():
        pytest.skip("a CUDA build has no simulated device")
    return "simulated"


@pytest.fixture(scope="session", params=[DEVICE, "simulated"])
def device(request):
    return request.getfixturevalue("simulated") if request.param == "simulated" else request.param


@pytest.fixture(scope="session")
def sweep(slow_model, tmp_path_factory):
    return Sweep(slow_model, tmp_path_factory.mktemp("sweep"))
