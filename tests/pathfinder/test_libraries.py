"""Where libraries are found, and how they load."""

import pickle

import pytest

from cudakit import pathfinder

CUDSS = "site/nvidia/cu{}/lib/libcudss.so.{}"
BLAS_FOLDERS = {12: "site/nvidia/cublas/lib", 13: "site/nvidia/cu13/lib"}


def add_cublas(machine, major):
    folder = BLAS_FOLDERS[major]
    machine.library(f"{folder}/libcublasLt.so.{major}")
    machine.library(f"{folder}/libcublas.so.{major}", needs=[f"libcublasLt.so.{major}"])
    return [f"{folder}/libcublas.so.{major}", f"{folder}/libcublasLt.so.{major}"]


def test_wheels_are_found_on_pythonpath_and_through_a_pth_file(machine):
    machine.wheels_13("target")
    machine.files("site/extra.pth", text=str(machine.root / "target"))
    nvrtc = "target/nvidia/cu13/lib/libnvrtc.so.13"
    assert machine.ask("load('nvrtc')", path=["target"]) == nvrtc
    assert machine.ask("load('nvrtc')", first="import site; site.addsitedir('site')") == nvrtc


def test_places_are_searched_from_the_nearest_to_the_most_general(machine):
    places = {
        "site/nvidia/nccl/lib": "site-packages",
        "conda/lib": "conda",
        "loader": "system-search",
        "nccl/lib": "NCCL_HOME",
        "cuda/lib64": "CUDA_PATH",
        "usr/local/cuda/lib64": "system-ctk-root",
    }
    for folder in places:
        machine.library(f"{folder}/libnccl.so.2")
    for folder, found_via in places.items():
        answer = machine.ask(
            "load('nccl'), load_nvidia_dynamic_lib('nccl').found_via",
            loader=["loader"],
            CONDA_PREFIX="conda",
            NCCL_HOME="nccl",
            CUDA_HOME="cuda",
        )
        assert answer == (f"{folder}/libnccl.so.2", found_via)
        (machine.root / folder / "libnccl.so.2").unlink()


def test_a_conda_environment_needs_no_activation(machine):
    machine.files("conda-meta/history")
    machine.nvrtc("lib", "12.6")
    assert machine.ask("load('nvrtc')") == "lib/libnvrtc.so.12"


def test_the_loader_path_leads_to_the_rest_of_its_toolkit(machine):
    target = machine.toolkit("elsewhere", "12.8")
    nvvm, headers = machine.ask("load('nvvm'), headers()", loader=[f"{target}/lib"])
    assert (nvvm, headers) == ("elsewhere/nvvm/lib64/libnvvm.so.4", [f"{target}/include"] * 3)


def test_a_library_that_is_already_loaded_is_not_loaded_twice(machine):
    machine.wheels_13()
    machine.library("torch/libnvJitLink.so.13")
    first = "import ctypes; theirs = ctypes.CDLL('torch/libnvJitLink.so.13')._handle"
    expression = "(ours := load_nvidia_dynamic_lib('nvJitLink'))._handle_uint == theirs, "
    expression += "ours.was_already_loaded_from_elsewhere, mapped()"
    assert machine.ask(expression, first=first) == (True, True, ["torch/libnvJitLink.so.13"])


def test_the_siblings_of_an_nvrtc_that_other_code_loaded_are_loaded_in_full(machine):
    machine.wheels_13()
    add_cublas(machine, 13)
    first = "import ctypes; ctypes.CDLL('site/nvidia/cu13/lib/libnvrtc.so.13')"
    loads = "[(each.was_already_loaded_from_elsewhere, each.found_via) "
    loads += "for each in map(load_nvidia_dynamic_lib, ['nvrtc', 'cublas'])]"
    results, mapped = machine.ask(f"{loads}, mapped()", first=first)
    assert results == [(True, "was-already-loaded-from-elsewhere"), (False, "site-packages")]
    assert {"libnvrtc-builtins.so.13.0", "libcublasLt.so.13"} <= {path.rpartition("/")[2] for path in mapped}


def test_locating_loads_nothing(machine):
    machine.wheels_13()
    add_cublas(machine, 13)
    paths, mapped = machine.ask("[locate('nvrtc'), locate('cublas')], mapped()")
    assert paths == ["site/nvidia/cu13/lib/libnvrtc.so.13", "site/nvidia/cu13/lib/libcublas.so.13"]
    assert mapped == []


def test_nvrtc_comes_with_its_builtins(machine):
    machine.wheels_12()
    assert "site/nvidia/cuda_nvrtc/lib/libnvrtc-builtins.so.12.4" in machine.ask("load('nvrtc'), mapped()")[1]


@pytest.mark.parametrize("abi", [0, 1])
@pytest.mark.parametrize("major", [12, 13])
def test_cudss_loads_after_the_cublas_of_its_own_major(machine, major, abi):
    blas = {major: add_cublas(machine, major) for major in (12, 13)}
    machine.wheels_13()
    machine.library(CUDSS.format(major, abi), needs=[f"libcublas.so.{major}"])
    path, mapped = machine.ask("load('cudss'), mapped()")
    assert path == CUDSS.format(major, abi)
    assert [path for path in mapped if "cublas" in path] == blas[major]


def test_a_dependency_is_not_reported_as_loaded_from_elsewhere(machine):
    add_cublas(machine, 13)
    expression = "load('cublas'), load_nvidia_dynamic_lib('cublasLt').was_already_loaded_from_elsewhere"
    assert machine.ask(expression)[1] is False


def test_a_loose_library_gets_the_major_that_it_was_linked_against(machine):
    machine.wheels_13()
    add_cublas(machine, 12)
    machine.library("loose/libcudss.so.0", needs=["libcublas.so.12"])
    assert machine.ask("load('cudss')", loader=["loose"]) == "loose/libcudss.so.0"


def test_pips_record_tells_the_major_of_a_folder_that_both_use(machine):
    machine.wheels_13()
    machine.library("old/nvidia/nccl/lib/libnccl.so.2")
    machine.files("old/nvidia_nccl_cu12-2.21.5.dist-info/METADATA")
    machine.library("site/nvidia/nccl/lib/libnccl.so.2")
    assert machine.ask("load('nccl')", path=["old", "site"]) == "site/nvidia/nccl/lib/libnccl.so.2"


def test_a_missing_dependency_is_named_with_its_install_command(machine):
    machine.library(CUDSS.format(12, 1), needs=["libcublas.so.12"])
    message = machine.ask("error(load, 'cudss')")
    if message is None:
        pytest.skip("this machine's loader has a real cuBLAS 12")
    assert "cudss needs cublas" in message
    assert "pip install nvidia-cublas-cu12" in message


@pytest.mark.parametrize(
    ("driver", "wheel"),
    [(None, "nvidia-cuda-nvrtc"), (13000, "nvidia-cuda-nvrtc"), (12060, "nvidia-cuda-nvrtc-cu12")],
)
def test_nothing_found_lists_the_places_and_the_wheel_for_the_driver(machine, driver, wheel):
    machine.driver(driver)
    message = machine.ask("error(load, 'nvrtc')", CONDA_PREFIX="my-conda", CUDA_PATH="my-cuda")
    assert message.startswith("DynamicLibNotFoundError: libnvrtc.so.13 or libnvrtc.so.12 was not found")
    for place in (", site", "conda: my-conda", "CUDA_PATH: my-cuda", "system-search: driver"):
        assert place in message
    assert message.endswith(f"pip install {wheel}")


def test_a_damaged_library_is_named(machine):
    machine.files("site/nvidia/cu13/lib/libnvrtc.so.13", text="half a download")
    assert "site/nvidia/cu13/lib/libnvrtc.so.13 was found but does not load" in machine.ask(
        "error(load, 'nvrtc')"
    )


def test_the_driver_never_comes_from_a_wheel(machine):
    machine.driver(13000)
    machine.library("site/nvidia/cu13/lib/libcuda.so.1")
    assert (
        machine.ask("locate('cuda'), load('cuda')", CUDAKIT_TOOLKIT="wrong") == ("driver/libcuda.so.1",) * 2
    )


def test_threads_all_get_one_result(machine):
    add_cublas(machine, 13)
    first = """
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-6)
results = list(ThreadPoolExecutor(16).map(load_nvidia_dynamic_lib, ["cublas", "cublasLt"] * 16))
"""
    expression = "len(set(map(id, results))), {result.found_via for result in results}"
    assert machine.ask(expression, first=first) == (2, {"site-packages"})


def test_a_child_forked_during_a_search_can_search(machine):
    machine.wheels_13()
    first = """
import signal, threading, time
from cudakit.pathfinder._toolkit import lock
searching = threading.Event()
def search():
    with lock:
        searching.set()
        time.sleep(0.05)
threading.Thread(target=search).start()
searching.wait()
if not os.fork():
    signal.alarm(20)
    load("nvrtc")
    os._exit(0)
"""
    assert machine.ask("os.wait()[1]", first=first) == 0


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(pathfinder.DynamicLibUnknownError, match=r"'nvjitlink'.*nvJitLink"):
        pathfinder.load_nvidia_dynamic_lib("nvjitlink")


def test_results_and_errors_pickle():
    located = pathfinder.LocatedHeaderDir("/include", "conda")
    assert pickle.loads(pickle.dumps(located)) == located != pathfinder.LocatedHeaderDir("/other", "conda")
    assert repr(located) == "LocatedHeaderDir(abs_path='/include', found_via='conda')"
    assert pickle.loads(pickle.dumps(pathfinder.UnsupportedArchError("win32"))).platform_tag == "win32"


def test_importing_loads_no_heavy_module(machine):
    assert (
        machine.ask("sorted({'ctypes', 'dataclasses', 'pathlib', 're', 'typing'} & set(sys.modules))") == []
    )
