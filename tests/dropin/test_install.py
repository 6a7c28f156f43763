"""What `install()` serves. It lasts for a process, so each test has its own."""

import json
import os
import textwrap
from importlib import metadata
from pathlib import Path

import pytest

import cudakit

REFERENCE = {name: metadata.version(f"cuda-{name}") for name in ("core", "bindings", "pathfinder")}
# Leaves cudakit importable and all else that is installed out of sight.
HIDE_REFERENCE = f"""
import os, sys, cudakit
sys.path[:] = [folder for folder in sys.path if not os.path.isdir(os.path.join(folder, "cuda"))]
assert cudakit.__file__ == {cudakit.__file__!r}
"""


@pytest.fixture
def served(run_python):
    def run(program, before="", **variables):
        start = f"{before}\nimport cudakit\ncudakit.dropin.install()\n"
        return run_python(start + textwrap.dedent(program), **variables)

    return run


def test_importing_cudakit_changes_nothing(run_python):
    run_python("""
        import os, sys
        before = list(sys.meta_path), dict(os.environ)
        import cudakit.core, cudakit.dropin
        assert before == (sys.meta_path, dict(os.environ))
        import cuda.pathfinder
        assert cuda.pathfinder.__name__ == "cuda.pathfinder"
    """)


@pytest.mark.parametrize("before", ["", HIDE_REFERENCE], ids=["beside the reference", "alone"])
def test_each_public_module_is_the_same_object_as_ours(served, before):
    root = Path(cudakit.__file__).parent
    files = [file for package in REFERENCE for file in (root / package).rglob("*.py")]
    names = {
        ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__") for file in files
    }
    names = sorted(name for name in names if "._" not in name)
    assert {"core", "core.utils", "bindings.nvml", "pathfinder"} <= set(names)
    program = f"""
        from importlib import import_module
        for name in {names}:
            module = import_module("cuda." + name)
            assert module is import_module("cudakit." + name)
            assert module.__name__ == module.__spec__.name == "cudakit." + name
        import cuda
        from cuda.core import Device
        assert Device is cudakit.core.Device and cuda.bindings.driver is cudakit.bindings.driver
    """
    assert served(program, before, PYTHONWARNINGS="error").stderr == ""


@pytest.mark.parametrize("before", ["", HIDE_REFERENCE], ids=["beside the reference", "alone"])
def test_cuda_stays_a_namespace(served, tmp_path, before):
    (tmp_path / "cuda" / "neighbour").mkdir(parents=True)
    (tmp_path / "cuda" / "neighbour" / "__init__.py").write_text("from ..core import Device")
    program = f"""
        import sys, cuda.core
        sys.path.append({str(tmp_path)!r})
        from cuda import neighbour
        assert neighbour.Device is cudakit.core.Device
    """
    served(program, before)


def test_find_spec_tells_what_is_there_without_importing_it(served):
    program = """
        import sys
        from importlib.util import find_spec
        assert find_spec("cuda") and find_spec("cuda.bindings").origin.startswith(cudakit.__path__[0])
        assert "cudakit.bindings" not in sys.modules
        assert find_spec("cuda.bindings.absent") is find_spec("cuda.absent") is None
    """
    served(program, HIDE_REFERENCE)


@pytest.mark.parametrize("toolkit", [12, 13])
def test_versions_are_the_references_and_follow_the_toolkit(served, toolkit):
    program = """
        import json, cuda.core, cuda.pathfinder
        from cuda.bindings import __version__
        from importlib.metadata import version
        modules = {name: getattr(cuda, name).__version__ for name in ("core", "bindings", "pathfinder")}
        assert modules == {name: version("CUDA_" + name) for name in modules}
        assert version("cuda-python") == __version__
        print(json.dumps(modules))
    """
    versions = json.loads(served(program, HIDE_REFERENCE, CUDAKIT_TOOLKIT=toolkit).stdout)
    if toolkit == 12:
        assert versions.pop("bindings").startswith("12.9.")
    assert versions.items() <= REFERENCE.items()


def test_under_cuda_12_only_the_references_names_take_its_signatures(served):
    program = """
        import inspect, cuda.core, cuda.ccudart
        from cuda import cudart
        from cuda.bindings import cyruntime, driver, nvrtc, runtime
        from cuda.core._utils import cuda_utils
        from cudakit import bindings
        assert list(inspect.signature(driver.cuCtxCreate).parameters) == ["flags", "dev"]
        assert len(inspect.signature(bindings.driver.cuCtxCreate).parameters) == 3
        assert (driver.CUDA_VERSION, bindings.__version__) == (12090, "13.5.1")
        assert (cudart, cuda_utils.driver, cuda.ccudart, nvrtc) == (runtime, driver, cyruntime, bindings.nvrtc)

        device = cuda.core.Device()
        assert isinstance(device.create_stream().handle, driver.CUstream)
        status, graph = driver.cuGraphCreate(0)
        assert status is bindings.driver.CUresult.CUDA_SUCCESS and type(graph) is bindings.driver.CUgraph
    """
    served(program, CUDAKIT_TOOLKIT=12, CUDAKIT_DEVICE="cpu")


def test_the_list_of_installed_distributions_stays_true(served):
    before = "from importlib.metadata import distributions\ninstalled = sum(1 for _ in distributions())"
    served("assert sum(1 for _ in distributions()) == installed", before)


def test_importing_core_chooses_no_toolkit_and_loads_nothing_heavy(served):
    served("""
        import sys, cuda.core, cuda.pathfinder
        from cuda.pathfinder import *
        assert cudakit.pathfinder._toolkit._chosen is None
        assert not {"numpy", "importlib.metadata"} & set(sys.modules)
    """)


def test_it_is_refused_once_the_reference_is_imported(run_python):
    run_python("""
        import os, sys, pytest, cuda.pathfinder, cudakit
        before = list(sys.meta_path), dict(os.environ)
        with pytest.raises(RuntimeError, match="cuda.pathfinder cannot be replaced once imported"):
            cudakit.dropin.install()
        assert before == (sys.meta_path, dict(os.environ))
    """)


def test_installing_again_does_nothing(served):
    program = """
        import os, sys, cuda.core
        before = list(sys.meta_path), dict(os.environ)
        cudakit.dropin.install()
        assert before == (sys.meta_path, dict(os.environ))
        assert os.environ["PYTHONPATH"].endswith(os.pathsep + "theirs")
    """
    served(program, PYTHONPATH=os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), "theirs"])))


def test_threads_that_import_at_once_get_one_module(served):
    served("""
        import sys
        from concurrent.futures import ThreadPoolExecutor
        from importlib import import_module
        names = ["cuda.bindings.driver", "cudakit.bindings.driver", "cuda.cuda"] * 4
        sys.setswitchinterval(1e-5)
        with ThreadPoolExecutor(len(names)) as pool:
            assert set(pool.map(import_module, names)) == {cudakit.bindings.driver}
        assert cudakit.bindings.driver.__spec__.name == names[1]
    """)


def test_the_bindings_that_raise_are_served(served):
    served("""
        import cuda.bindings._v2.nvrtc
        from cuda.bindings._v2 import driver
        from cudakit.bindings import _v2
        assert (driver, cuda.bindings._v2.nvrtc) == (_v2.driver, _v2.nvrtc)
    """)


def test_removed_names_are_served(served):
    served("""
        from cuda import cuda, cudart, nvrtc
        from cudakit import bindings, core
        assert (cuda, cudart, nvrtc) == (bindings.driver, bindings.runtime, bindings.nvrtc)
        from cuda.core import experimental
        from cuda.core.experimental import Device
        from cuda.core.experimental.utils import InMemoryProgramCache
        from cuda.core.experimental._utils.cuda_utils import CUDAError
        assert experimental.Device is Device is core.Device and CUDAError is core.CUDAError
        assert InMemoryProgramCache is core.utils.InMemoryProgramCache
        assert experimental.GraphBuilder is core.graph.GraphBuilder and experimental.system is core.system
    """)


@pytest.mark.parametrize(
    "statement",
    [
        # Cython's first steps for a cimported class and a cimported function.
        "import cuda.bindings.driver as module; module._HelperKernelParams",
        "import cuda.bindings.nvjitlink as module; module.__pyx_capi__",
    ],
)
def test_the_classes_of_the_cython_interface_are_refused_clearly(served, statement):
    error = served(statement, check=False).stderr.splitlines()[-1]
    assert "compiled against the classes of NVIDIA's Cython interface" in error


def test_other_private_modules_are_refused_even_where_ours_has_that_name(served):
    served("""
        import importlib, pytest
        for name in ("core._stream", "core._memory", "core._utils.other", "bindings._internal.runtime"):
            with pytest.raises(ModuleNotFoundError, match=f"cuda.{name} is private to NVIDIA's package"):
                importlib.import_module("cuda." + name)
    """)
