"""Finds every class that owns something native, and demands that it gives it all back."""

import contextlib
import gc
import importlib
import pkgutil
import sys
import warnings
from collections import Counter
from ctypes import c_ssize_t

import headless_gl
import pytest
from memory_scene import open_descriptors

import cudakit
from cudakit import core
from cudakit.bindings import driver
from cudakit.core._memory.synchronous import SynchronousMemoryResource
from cudakit.core._native.resource import Resource
from cudakit.cpu import is_selected

SOURCE = 'extern "C" __global__ void k() {}'
SMALL = {"max_size": 32 << 20}
SHARED = SMALL | {"ipc_enabled": True}
TEXELS = {"shape": (4, 4), "format": "uint8", "num_channels": 4, "is_surface_load_store": True}

# These have no objects of their own.
BASES = {
    "DriverResource",
    "KnownArray",
    "Pool",
    "PoolResource",
    "Replay",
    "ShareablePool",
    "_Accessor",
    "_Mapped",
    "_Texels",
    "_Unpooled",
}


def compiled(device):
    program = core.Program(SOURCE, "c++")
    program.compile("cubin").get_kernel("k").attributes.num_regs  # noqa: B018 - loads it
    return program


def linker(device):
    options = {"arch": f"sm_{device.arch}"}
    return core.Linker(core.Program(SOURCE, "c++", options).compile("ptx"), options=options)


def allocated(resource, device):
    return resource.allocate(64, stream=device.create_stream())


def with_buffer(kind, *arguments):
    def make(device):
        resource = kind(*arguments)
        return resource, allocated(resource, device)

    return make


def graph_memory(device):
    resource, stream = core.GraphMemoryResource(device), device.create_stream()
    driver.cuStreamBeginCapture(stream.handle, 0)
    buffer = resource.allocate(64, stream=stream)
    graph = driver.cuStreamEndCapture(stream.handle)[1]
    executable = driver.cuGraphInstantiate(graph, 0)[1]
    assert driver.cuGraphLaunch(executable, stream.handle) == (0,)
    stream.sync()
    assert driver.cuGraphExecDestroy(executable) == driver.cuGraphDestroy(graph) == (0,)
    return resource, buffer


def building(device):
    builder = device.create_graph_builder().begin_building()
    allocated(device, device).fill(0, stream=builder)
    core.host_launch(builder, int)
    return builder.end_building()


def launched_graph(device):
    definition = core.graph.GraphDefinition()
    definition.callback(int)
    graphs = building(device).complete(), definition.instantiate()
    for graph in graphs:
        graph.launch(device.create_stream())
    return graphs


def grown(device):
    resource = core.VirtualMemoryResource(device)
    first = allocated(resource, device)
    return resource.modify_allocation(first, first.size + 1), first


def texels(device):
    return core.texture.ResourceDescriptor.from_opaque_array(device.create_opaque_array(TEXELS))


def green_context(device):
    groups, _ = device.resources.sm.split(core.SMResourceOptions(count=8))
    return device.create_context(core.ContextOptions(resources=groups[:1]))


def gl_buffer(gl):
    name = gl.new("Buffer", headless_gl.ARRAY_BUFFER)
    gl.glBufferData(headless_gl.ARRAY_BUFFER, c_ssize_t(32), bytes(32), headless_gl.DYNAMIC_DRAW)
    return core.GraphicsResource.from_gl_buffer(name)


def gl_image(gl):
    name = gl.new("Texture", headless_gl.TEXTURE_2D)
    gl.glTexStorage2D(headless_gl.TEXTURE_2D, 1, headless_gl.RGBA8, 4, 4)
    return core.GraphicsResource.from_gl_image(name, headless_gl.TEXTURE_2D)


def nvml_events(register):
    system = importlib.import_module("cudakit.core.system")
    try:
        return register(system)
    except system.NvmlError as error:  # The tests of core.system compare this outcome with the reference's.
        pytest.skip(f"this machine gives no such events: {error}")


# For each class, a function of the device that makes one, alone or first in a tuple with what goes with it.
ON_ANY_DEVICE = {
    "Array": lambda device: cudakit.zeros(8),
    "Buffer": lambda device: allocated(device, device)[8:],
    "DeviceMemoryResource": with_buffer(core.DeviceMemoryResource, 0, SHARED),
    "Event": lambda device: device.create_stream().record(options={"ipc_enabled": True}),
    "Graph": launched_graph,
    "GraphBuilder": building,
    "GraphMemoryResource": graph_memory,
    "IPCAllocationHandle": lambda device: core.DeviceMemoryResource(device, SHARED).allocation_handle,
    "LegacyPinnedMemoryResource": with_buffer(core.LegacyPinnedMemoryResource),
    "Linker": linker,
    "ManagedBuffer": lambda device: allocated(core.ManagedMemoryResource(), device),
    "ManagedMemoryResource": with_buffer(core.ManagedMemoryResource, {}),
    "PinnedMemoryResource": with_buffer(core.PinnedMemoryResource, SHARED),
    "Program": compiled,
    "Stream": lambda device: device.create_stream(),
    "SynchronousMemoryResource": with_buffer(SynchronousMemoryResource, 0),
    "VirtualMemoryBuffer": grown,
    "VirtualMemoryResource": with_buffer(core.VirtualMemoryResource, 0),
    "Variable": lambda _: cudakit.module("__device__ int count;").variable("count"),
}
ON_A_GPU = {
    "Context": green_context,
    "DeviceEvents": lambda _: nvml_events(
        lambda system: system.Device(0).register_events("xid_critical_error")
    ),
    "MipmappedArray": lambda device: device.create_mipmapped_array(TEXELS | {"num_levels": 2}),
    "OpaqueArray": lambda device: device.create_opaque_array(TEXELS),
    "RegisteredSystemEvents": lambda _: nvml_events(lambda system: system.register_events("unbind")),
    "SurfaceObject": lambda device: device.create_surface_object(resource=texels(device)),
    "TextureObject": lambda device: device.create_texture_object(resource=texels(device), options={}),
}
# These are functions of an OpenGL context.
WITH_OPENGL = {
    "GraphicsResource": gl_buffer,
    "MappedArray": lambda gl: gl_image(gl).map(stream=core.Device().default_stream),
    "MappedBuffer": lambda gl: gl_buffer(gl).map(stream=core.Device().default_stream),
}


def descendants(kind):
    return {each for child in kind.__subclasses__() for each in (child, *descendants(child))}


def test_every_resource_class_has_a_leak_test():
    for module in pkgutil.walk_packages(core.__path__, "cudakit.core."):
        importlib.import_module(module.name)
    importlib.import_module("cudakit._kernels.variables")
    found = descendants(Resource) | descendants(core.MemoryResource)
    names = {kind.__name__ for kind in found if kind.__module__.startswith("cudakit.")}
    assert names - BASES == {*ON_ANY_DEVICE, *ON_A_GPU, *WITH_OPENGL}


def in_use(device):
    """What can be counted: file descriptors, and on the CPU device each of the driver's objects."""
    from cudakit.cpu._faults import live_handles

    device.sync()
    return Counter(descriptor=open_descriptors()) + (live_handles() if is_selected() else Counter())


def assert_nothing_leaks(device, name, make):
    def cycle(is_closed):
        made = make()
        things = list(made) if isinstance(made, tuple) else [made]
        assert type(things[0]).__name__ == name
        resources = [thing for thing in things if isinstance(thing, Resource)]
        handles = [thing._use() for thing in resources]
        del made, things
        while is_closed and any(not each.is_closed for each in resources):
            resources.insert(0, resources.pop())
            resources[0].close()
        if not is_closed:
            resources.clear()
        device.sync()
        # One handle may hold another, so let go of each that only this list holds, until none is left.
        unheld = [object()]
        for _ in range(len(handles)):
            counts = [sys.getrefcount(each) for each in (*handles, *unheld)]
            assert counts[-1] in counts[:-1], "something still holds a handle"
            del handles[counts.index(counts[-1])]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", core.CUDAWarning)
        cycle(is_closed=True)  # for what is made once and kept
        gc.collect(1)
        before = in_use(device)
        for is_closed in (True, False, True, False):
            cycle(is_closed)
        assert not in_use(device) - before
    assert not caught


@pytest.mark.parametrize(
    "name", [*ON_ANY_DEVICE, *(pytest.param(name, marks=pytest.mark.gpu) for name in ON_A_GPU)]
)
def test_closing_or_dropping_gives_everything_back(device, name):
    assert_nothing_leaks(device, name, lambda: (ON_ANY_DEVICE | ON_A_GPU)[name](device))


@pytest.mark.gpu
@pytest.mark.parametrize("name", WITH_OPENGL)
def test_what_opengl_lends_is_given_back(device, name):
    with contextlib.ExitStack() as stack:
        try:
            gl = stack.enter_context(headless_gl.current_context())
        except headless_gl.Unavailable as reason:
            pytest.skip(str(reason))
        assert_nothing_leaks(device, name, lambda: WITH_OPENGL[name](gl))


def test_a_handle_that_is_still_held_is_noticed(device):
    kept = []

    def leaky():
        stream = device.create_stream()
        kept.append(stream._use())
        return stream

    with pytest.raises(AssertionError, match="still holds"):
        assert_nothing_leaks(device, "Stream", leaky)


@pytest.mark.cpu
def test_a_driver_object_that_is_never_destroyed_is_noticed(device):
    events = []

    def leaky():
        events.append(driver.cuEventCreate(0)[1])
        return device.create_stream()

    with pytest.raises(AssertionError, match="event"):
        assert_nothing_leaks(device, "Stream", leaky)
    for event in events:
        driver.cuEventDestroy(event)
