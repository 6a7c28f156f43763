import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from cudakit.bindings import driver
from cudakit.core import Context, Device


def on_new_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def current():
    return int(driver.cuCtxGetCurrent()[1])


def test_there_is_one_object_for_each_device(device):
    assert Device() is Device(0) is Device(device) is Device.get_all_devices()[0]
    assert pickle.loads(pickle.dumps(device)) is device


@pytest.mark.parametrize("ordinal", [-1, 1000])
def test_a_missing_device_gives_the_range(device, ordinal):
    with pytest.raises(ValueError, match=rf"within \[0, \d+\), got {ordinal}"):
        Device(ordinal)


def test_every_property_is_the_drivers(device):
    names = [name for name in dir(device.properties) if not name.startswith("_")]
    assert len(names) > 140
    for name in names:
        attribute = driver.CUdevice_attribute[f"CU_DEVICE_ATTRIBUTE_{name.upper()}"]
        status, value = driver.cuDeviceGetAttribute(attribute, 0)
        assert status or getattr(device.properties, name) == value, name


@pytest.mark.gpu
def test_it_describes_itself_as_the_reference_does(device):
    import cuda.core

    theirs = cuda.core.Device(0)
    assert repr(device) == repr(theirs)
    for name in ("name", "uuid", "pci_bus_id", "arch", "compute_capability", "device_id"):
        assert getattr(device, name) == getattr(theirs, name)
    for name in dir(theirs.properties):
        if not name.startswith("_"):
            assert repr(getattr(device.properties, name)) == repr(getattr(theirs.properties, name)), name


def test_with_makes_it_current_and_then_restores(device):
    def work():
        with pytest.raises(ZeroDivisionError), device:
            inside = current()
            raise ZeroDivisionError
        return inside, current()

    assert on_new_thread(work) == (int(device.context.handle), 0)


def test_its_methods_need_no_current_context(device):
    def work():
        stream = device.create_stream()
        stream.record(device.create_event()).sync()
        device.allocate(8, stream=stream).close()
        device.sync()
        return stream.context, current()

    assert on_new_thread(work) == (device.context, 0)


def test_setting_a_context_returns_the_previous_one(device):
    context = device.context
    assert isinstance(context, Context)
    assert on_new_thread(lambda: (device.set_current(context), device.set_current(context))) == (
        None,
        context,
    )


def test_a_context_made_elsewhere_is_the_one_worked_in(device):
    def work():
        status, foreign = driver.cuCtxCreate(None, 0, 0)
        assert status == 0
        with device.create_stream() as stream:
            found = int(stream.context.handle), int(driver.cuStreamGetCtx(stream.handle)[1])
        driver.cuCtxDestroy(foreign)
        return found == (int(foreign),) * 2

    assert on_new_thread(work)


def test_a_device_with_no_pools_allocates_synchronously(device, run_python):
    program = """
        import cudakit
        device = cudakit.core.Device()
        device.properties._known["memory_pools_supported"] = 0
        cudakit.bindings.driver.cuDeviceGetMemPool = None
        x = cudakit.to_device([1, 2])
        cudakit.kernel("__global__ void k(long* x) { x[0] = 5; }")[1, 1, device.create_stream()](x)
        print(x.to_numpy(), x.buffer.device_id, x.buffer.is_host_accessible)
    """
    assert run_python(program).stdout == "[5 2] 0 False\n"
