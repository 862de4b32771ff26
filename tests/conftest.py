import os
from pathlib import Path

import pytest
from hypothesis import settings

from kneeml.pipeline.exits import free_memory_seldom
from kneeml.pipeline.params_file import write_preset
from kneeml.workspace import Workspace
from tests.warm import start_warm_servers

# Test files run side by side, a core each.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Else a third of NumPy's time goes to giving memory back to the kernel, and asking for it again.
MALLOC = [f"mmap_threshold={2**25}", f"trim_threshold={2**28}", "hugetlb=1"]
os.environ.setdefault("GLIBC_TUNABLES", ":".join(f"glibc.malloc.{rule}" for rule in MALLOC))
# No test may write to the registry of whoever runs it.
os.environ.pop("MLFLOW_TRACKING_URI", None)
free_memory_seldom()
start_warm_servers()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

FIRST = (
    "end_to_end/test_stranger",
    "releases/test_release1",
    # It builds `lab`. Those after it need none, and keep the other workers from waiting.
    "end_to_end/test_crops",
    "releases/test_release2",
    "pipeline/experiments/test_ablate",
    "pipeline/test_own_tables",
    "pipeline/test_plan",
)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("KNEEML_TEST_DATA", "no such folder"))
    if not folder.is_dir():
        pytest.skip("KNEEML_TEST_DATA names no folder of real radiographs")
    return folder.resolve()


@pytest.fixture(scope="session")
def mri_model(tmp_path_factory):
    from tests.untrained import write_mri_model  # It loads torch.

    return write_mri_model("demo", tmp_path_factory.mktemp("mri"))


@pytest.fixture(scope="session")
def prefect(tmp_path_factory):
    """The setting that spares each `preprocess` a temporary server of its own."""
    from tests.end_to_end.services import prefect_server

    with prefect_server(tmp_path_factory.mktemp("prefect")) as address:
        yield {"PREFECT_API_URL": address}


@pytest.fixture
def workspace(tmp_path):
    """It holds a params.yaml with no data."""
    workspace = Workspace(tmp_path / "workspace")
    write_preset(workspace, "demo")
    return workspace


def pytest_collection_modifyitems(items):
    """Long files go first, so that workers end together."""
    places = {Path(__file__).parent / f"{name}.py": place for place, name in enumerate(FIRST)}
    items.sort(
        key=lambda item: (places.get(item.path, len(FIRST)), item.path.parent.name != "end_to_end")
    )
