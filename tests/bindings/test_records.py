"""The structs and errors of NVML and cuFile. None of this calls a library."""

import gc
import pickle

import numpy as np
import pytest

from cudakit.bindings import cufile, nvml


def test_an_array_has_items_slices_and_columns():
    processes = nvml.ProcessInfo(3)
    processes.pid = [10, 11, 12]
    processes[-1].used_gpu_memory = 2**40
    assert [process.pid for process in processes] == processes["pid"].tolist() == [10, 11, 12]
    assert processes[1:].used_gpu_memory.tolist() == [0, 2**40]
    processes[0] = processes[2]
    assert processes[0] == processes[2] != processes[1]
    assert not list(nvml.ProcessInfo(0)) and not list(processes[5:])
    with pytest.raises(IndexError):
        processes[3]


def test_only_an_array_takes_a_size():
    with pytest.raises(TypeError, match="a Memory is one struct"):
        nvml.Memory(3)


def test_a_struct_shares_memory_with_numpy():
    data = np.zeros(2, nvml.field_value_dtype)
    fields = nvml.FieldValue.from_data(data)
    fields[1].field_id = 5
    data["value"]["ull_val"][1] = 2**35
    assert (data["field_id"].tolist(), fields[1].value.ull_val[0], fields.ptr) == (
        [0, 5],
        2**35,
        data.ctypes.data,
    )
    with pytest.raises(ValueError, match="dtype"):
        nvml.ProcessInfo.from_data(data)


def test_a_view_of_bytes_is_read_only():
    memory = nvml.Memory.from_buffer(np.array([1, 2, 3], "u8").tobytes())
    assert (memory.total, memory.free, memory.used) == (1, 2, 3)
    with pytest.raises(ValueError, match="read-only"):
        memory.total = 0
    with pytest.raises(ValueError, match="23 bytes"):
        nvml.Memory.from_buffer(bytes(23))


def test_an_address_is_copied_unless_its_owner_is_given():
    data = np.array([1, 2, 3], "u8")
    copy, view = nvml.Memory.from_ptr(data.ctypes.data), nvml.Memory.from_ptr(data.ctypes.data, owner=data)
    data[0] = 9
    del data
    gc.collect()
    assert (copy.total, view.total) == (1, 9)
    with pytest.raises(ValueError, match="address 0"):
        nvml.Memory.from_ptr(0)


def test_a_counted_member_sets_its_count_and_keeps_its_items():
    details, hierarchy = nvml.ProcessDetailList_v1(), nvml.BridgeChipHierarchy()
    details.proc_array, hierarchy.bridge_chip_info = nvml.ProcessDetail_v1(2), nvml.BridgeChipInfo(3)
    gc.collect()
    details.proc_array[1].pid = 7
    assert (details.proc_array.pid.tolist(), len(hierarchy.bridge_chip_info)) == ([0, 7], 3)
    with pytest.raises(ValueError, match="129 items do not fit in 128"):
        hierarchy.bridge_chip_info = nvml.BridgeChipInfo(129)


def test_text_must_fit_with_its_nul():
    information = nvml.PciInfo()
    information.bus_id = "é" * 15
    assert information.bus_id == "é" * 15
    with pytest.raises(ValueError, match="32 bytes do not fit in 31"):
        information.bus_id = "é" * 16


def test_a_batch_is_filled_through_its_union():
    batch = cufile.IOParams(2)
    batch[1].u.batch.size_ = 4096
    assert np.frombuffer(batch, cufile.io_params_dtype)["u"]["batch"]["size_"].tolist() == [0, 4096]


def test_each_nvml_status_has_its_own_exception():
    raised = set()
    for status in list(nvml.Return)[1:]:
        with pytest.raises(nvml.NvmlError) as caught:
            nvml.check_status(status)
        copy = pickle.loads(pickle.dumps(caught.value))
        assert (type(copy), copy.status, str(copy)) == (caught.type, status, str(caught.value))
        raised.add(caught.type)
    assert len(raised) == len(nvml.Return) - 1
    assert nvml.check_status_size(nvml.Return.ERROR_INSUFFICIENT_SIZE) == 0


def test_a_cufile_error_names_both_statuses():
    error = pickle.loads(pickle.dumps(cufile.cuFileError(5011, 2)))
    assert (error.status, error.cuda_error) == (5011, 2)
    assert "CUDA_DRIVER_ERROR (5011)" in str(error) and "CUDA_ERROR_OUT_OF_MEMORY (2)" in str(error)
