import json
import os
import pickle
import re
import subprocess
import sys

import pytest
import system_survey
from bindings import mock_library

from cudakit.core import system
from cudakit.core.system import _nvml, typing
from cudakit.pathfinder import DynamicLibNotFoundError

# What may change between two readings.
LIVE = re.compile(
    r"free|used|utilization|throughput|timestamp|latency|current|sensor|margin|performance_state|processes|pstates_info"
)


@pytest.fixture(scope="module")
def mock_report(tmp_path_factory):
    folder = mock_library.build("nvml", tmp_path_factory.mktemp("nvml")).parent
    paths = [os.path.dirname(system_survey.__file__), os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    command = [sys.executable, "-m", "system_survey", folder]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)


def test_each_getter_agrees_with_the_reference_on_a_mock(mock_report):
    # We ask CUDA's driver for its version where there is one, and that is not mocked.
    differences = {path: both for path, both in mock_report["differences"].items() if "user_mode" not in path}
    assert differences == {} and mock_report["read"] > 300


def test_each_setter_makes_the_references_call_on_a_mock(mock_report):
    theirs, ours = mock_report["changes"]
    assert ours == theirs and len(ours) == 17


@pytest.mark.parametrize("name", sorted(set(typing.__all__) - {"DeviceArch", "FieldId"}))
def test_each_member_of_an_enum_has_its_own_code_in_nvml(name):
    kind = getattr(typing, name)
    codes = {_nvml.code_of(kind, member.value, name) for member in kind}
    assert len(codes) == len(kind) - (name == "GpuP2PCapsIndex")  # PROP is the old name of PCI.


@pytest.mark.parametrize("keys", [{}, {"index": 0, "uuid": "GPU-0"}])
def test_a_device_is_found_by_exactly_one_key(keys):
    with pytest.raises(ValueError, match="exactly one"):
        system.Device(**keys)


@pytest.mark.gpu
def test_each_getter_agrees_with_the_reference_on_the_gpu():
    read, differences = system_survey.differences()
    # A live value may change, or go with its process, but one side must not fail where the other answers.
    faults = {
        path: both
        for path, both in differences.items()
        if not LIVE.search(path) or ("raises" in str(both) and None not in both)
    }
    assert faults == {} and read > 200


@pytest.mark.gpu
def test_a_device_is_the_same_by_each_key_and_from_cuda(device):
    gpu = device.to_system_device()
    assert gpu.to_cuda_device() is device and gpu.name == device.name
    assert gpu.cuda_compute_capability == device.compute_capability
    keys = [{"index": gpu.index}, {"uuid": gpu.uuid.encode()}, {"pci_bus_id": device.pci_bus_id}]
    assert {pickle.loads(pickle.dumps(gpu)), *(system.Device(**key) for key in keys)} == {gpu}


@pytest.mark.gpu
def test_the_mapping_follows_cuda_visible_devices(run_python):
    last = system.Device(system.get_num_devices() - 1)
    program = f"""
        from cudakit.core import system
        print(system.Device({last.index}).to_cuda_device().to_system_device().uuid)
    """
    assert run_python(program, CUDA_VISIBLE_DEVICES=last.uuid).stdout.strip() == last.uuid
    hidden = run_python(program, check=False, CUDA_VISIBLE_DEVICES="").stderr.splitlines()[-1]
    assert hidden.startswith("RuntimeError") and "CUDA_VISIBLE_DEVICES" in hidden


@pytest.mark.gpu
def test_it_works_without_starting_cuda(run_python):
    program = """
        from cudakit.bindings import driver
        from cudakit.core import system
        print(system.Device(0).memory_info.total > 0, system.get_user_mode_driver_version() >= (12, 4))
        print(driver.cuDeviceGetCount()[0].name)
    """
    assert run_python(program).stdout.split() == ["True", "True", "CUDA_ERROR_NOT_INITIALIZED"]


@pytest.mark.gpu
def test_waiting_for_an_event_that_does_not_come_times_out():
    try:
        events = system.Device(0).register_events("xid_critical_error")
    except (system.NotSupportedError, system.NoPermissionError) as error:
        pytest.skip(f"this machine gives no events: {error}")
    with events, pytest.raises(system.TimeoutError):
        events.wait(timeout_ms=10)
    with pytest.raises(RuntimeError, match="closed"):
        events.wait(timeout_ms=10)


@pytest.mark.gpu
def test_registering_for_the_machines_events_goes_as_in_the_reference(run_python):
    # Each has a process of its own, because a second registration can fail even after the first is freed.
    program = """
        from {}.core import system
        for _ in range(2):
            try:
                system.register_events("unbind").wait(timeout_ms=10)
            except system.NvmlError as error:
                print(int(error.status))
    """
    ours, theirs = (run_python(program.format(package)).stdout.split() for package in ("cudakit", "cuda"))
    assert ours == theirs and len(ours) == 2


@pytest.mark.cpu
def test_the_cpu_device_has_a_driver_version_but_is_no_gpu(device):
    assert system.get_user_mode_driver_version() >= (12, 4)
    with pytest.raises((DynamicLibNotFoundError, system.NotFoundError), match=r"CPU device|handle_by_uuid"):
        device.to_system_device()
