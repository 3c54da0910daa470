import functools
import http.server
import os
import shutil
import threading

# Tests run one to a core. This must come before NumPy and CAMB load.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["COBAYA_NOMPI"] = "1"

import hypothesis
import pytest
from cobaya.theories.camb.camb import CAMB
from helpers import ROOT, quick_paper
from surrogates import build, name_of

from cobaya_copula_wl import WMAP, CopulaLikelihood, FastCAMB, cache

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_user_folders(tmp_path_factory):
    """Keep the user's own Cobaya settings and caches out of the tests, and the other way round."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.setenv("COPULA_WL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("COBAYA_PACKAGES_PATH", raising=False)
        yield


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no test data in ../shared/data")
    return folder


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture(scope="session")
def serve():
    """Starts a loopback server of a folder, and returns its address."""
    servers = []

    def start(folder, handler=QuietHandler):
        handler = functools.partial(handler, directory=folder)
        servers.append(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=servers[-1].serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()


@pytest.fixture(scope="session")
def packages(shared, serve, tmp_path_factory):
    """A packages path with Cobaya's own likelihood data and ours."""
    path = tmp_path_factory.mktemp("packages")
    shutil.copytree(shared / "packages", path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for folder in (path, path / "data"):
        folder.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COPULA_WL_MIRROR", serve(shared / "downloads"))
        assert CopulaLikelihood.install(path=str(path))
        assert WMAP.install(path=str(path))
    return str(path)


@pytest.fixture(scope="session")
def trained_paper(private_user_folders, tmp_path_factory):
    """Puts the surrogate of `quick_paper` in this worker's cache, and returns its name.

    One worker trains it, from an empty cache, for all. They share nothing else, since tests that
    differ only inside a Python function would overwrite each other's surrogates.
    """
    base = tmp_path_factory.getbasetemp()
    common = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "trained paper"
    own = cache.cache_folder()
    with (
        cache.locked(common.with_suffix(".lock"), lambda: None),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("COPULA_WL_CACHE", str(common))
        name = name_of(build(quick_paper()))
        shutil.copytree(common, own, dirs_exist_ok=True)
    return name


@pytest.fixture
def camb_runs(monkeypatch):
    """The inputs of each run of the real CAMB in training."""
    runs, original = [], FastCAMB.run_camb

    def counted(self, inputs, layout):
        runs.append(inputs)
        return original(self, inputs, layout)

    monkeypatch.setattr(FastCAMB, "run_camb", counted)
    return runs


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("COPULA_WL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def real_runs(monkeypatch):
    """The parameters of each result of the real CAMB, whoever asked for it."""
    runs, original = [], CAMB.calculate

    def counted(self, state, want_derived=True, **params):
        runs.append(params)
        return original(self, state, want_derived, **params)

    monkeypatch.setattr(CAMB, "calculate", counted)
    return runs
