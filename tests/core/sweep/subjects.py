"""The objects that the sweep's programs can name, each with the program that makes it.

A program gets fresh ones, made when it first names them. Its value is that of its last expression.
"""

SOURCE = """
__global__ void store(int* out, int value) { if (out) *out = value; }
__global__ void idle() {}
"""

_DEVICE = {
    "device": "Device(0)",
    "properties": "device.properties",
    "context": "device.context",
    "resources": "device.resources",
    "sm": "resources.sm",
    "sm_part": "sm.split(SMResourceOptions(count=16))[0][0]",
    "dry_sm_part": "sm.split(SMResourceOptions(count=16), dry_run=True)[0][0]",
    "workqueue": "resources.workqueue",
    "green": "device.create_context(ContextOptions([sm_part]))",
    "host": "Host()",
    "numa_host": "Host(0)",
    "sm_options": "SMResourceOptions(count=16)",
    "workqueue_options": "WorkqueueResourceOptions()",
    "context_options": "ContextOptions([sm_part])",
}

_STREAMS = {
    "stream": "device.create_stream()",
    "other_stream": "device.create_stream()",
    "green_stream": "green.create_stream()",
    "borrowed_stream": "Stream.from_handle(int(other_stream.handle))",
    "foreign": "speaking((0, int(other_stream.handle)))",
    "foreign_stream": "device.create_stream(foreign)",
    "default_stream": "device.default_stream",
    "event": "made = stream.record(); made.sync(); made",
    "new_event": "device.create_event()",
    "timed_event": "made = stream.record(options=EventOptions(timing_enabled=True)); made.sync(); made",
    "shared_event": "stream.record(options=EventOptions(ipc_enabled=True))",
    "event_descriptor": "shared_event.ipc_descriptor",
    "stream_options": "StreamOptions()",
    "event_options": "EventOptions()",
}

_MEMORY = {
    "default_pool": "DeviceMemoryResource(device)",
    "pool": "DeviceMemoryResource(device, DeviceMemoryResourceOptions(max_size=1 << 25))",
    "shared_pool": "DeviceMemoryResource(device, DeviceMemoryResourceOptions(True, 1 << 25))",
    "pinned_pool": "PinnedMemoryResource(PinnedMemoryResourceOptions(max_size=1 << 25))",
    "shared_pinned_pool": "PinnedMemoryResource(PinnedMemoryResourceOptions(True, 1 << 25))",
    "managed_pool": "ManagedMemoryResource()",
    "legacy_memory": "LegacyPinnedMemoryResource()",
    "graph_memory": "GraphMemoryResource(device)",
    "virtual_memory": "VirtualMemoryResource(device, VirtualMemoryResourceOptions())",
    "base_memory": "MemoryResource()",
    "pool_attributes": "pool.attributes",
    "graph_attributes": "graph_memory.attributes",
    "peers": "pool.peer_accessible_by",
    "allocation_handle": "shared_pool.allocation_handle",
    "buffer": "made = device.allocate(4096, stream=stream); stream.sync(); made",
    "other_buffer": "made = device.allocate(4096, stream=stream); stream.sync(); made",
    "empty_buffer": "device.allocate(0, stream=stream)",
    "pinned": "made = legacy_memory.allocate(4096); ctypes.memset(int(made.handle), 1, 4096); made",
    "managed": "made = managed_pool.allocate(4096, stream=stream); stream.sync(); made",
    "accessors": "managed.accessed_by",
    "virtual": "virtual_memory.allocate(4096)",
    "shared_buffer": "shared_pool.allocate(4096, stream=stream)",
    "buffer_descriptor": "shared_buffer.ipc_descriptor",
    "borrowed_buffer": "Buffer.from_handle(address, 4096, owner=other_buffer)",
    "host_buffer": "Buffer.from_handle(array.ctypes.data, array.nbytes, owner=array)",
    "array": "np.arange(1024, dtype='f4')",
    "view": "StridedMemoryView.from_buffer(buffer, (32, 32), dtype=np.dtype('f4'))",
    "other_view": "StridedMemoryView.from_buffer(other_buffer, (32, 32), dtype=np.dtype('f4'))",
    "host_view": "StridedMemoryView.from_any_interface(array, -1)",
    "tensor_map": "view.as_tensor_map((8, 8))",
    "tensor_map_options": "TensorMapDescriptorOptions((8, 8))",
    "copy_options": "CopyOptions()",
    "pool_options": "DeviceMemoryResourceOptions()",
    "pinned_options": "PinnedMemoryResourceOptions()",
    "managed_options": "ManagedMemoryResourceOptions()",
    "virtual_options": "VirtualMemoryResourceOptions()",
}

_IMPORTED = {
    "imported_pool": "exported('shared_pool')",
    "imported_pinned_pool": "exported('shared_pinned_pool')",
    "imported_buffer": "exported('shared_pool, shared_buffer')[1]",
    "imported_event": "exported('shared_event')",
    "imported_handle": "exported('allocation_handle')",
    "imported_descriptor": "imported_pool, made = exported('shared_pool, buffer_descriptor'); made",
    "imported_event_descriptor": "exported('event_descriptor')",
}

_KERNELS = {
    "code": "ObjectCode.from_cubin(CUBIN)",
    "kernel": "code.get_kernel('_Z5storePii')",
    "idle": "code.get_kernel('_Z4idlev')",
    "borrowed_kernel": "Kernel.from_handle(int(kernel.handle))",
    "kernel_attributes": "kernel.attributes",
    "occupancy": "kernel.occupancy",
    "config": "LaunchConfig(grid=1, block=1)",
    "cluster_config": "LaunchConfig(grid=2, cluster=2, block=32)",
}

_GRAPHS = {
    "new_builder": "device.create_graph_builder()",
    "builder": "device.create_graph_builder().begin_building()",
    "branch": "builder.split(2)[1]",
    "built": "made = device.create_graph_builder().begin_building(); launch(made, config, idle); made.end_building()",
    "builder_condition": "builder.create_condition()",
    "body_builder": "builder.if_then(builder_condition)",
    "graph": "built.complete()",
    "definition": "GraphDefinition()",
    "child": "made = GraphDefinition(); made.launch(config, idle); made",
    "captured_definition": "built.graph_definition",
    "condition": "definition.create_condition()",
    "node": "definition.empty()",
    "other_node": "definition.empty()",
    "successors": "node.join(); node.succ",
    "kernel_node": "definition.launch(config, kernel, buffer, 7)",
    "alloc_node": "definition.allocate(64)",
    "free_node": "alloc_node.deallocate(alloc_node.dptr)",
    "memset_node": "definition.memset(buffer, 7, 64)",
    "memcpy_node": "definition.memcpy(buffer, other_buffer, 64)",
    "child_node": "definition.embed(child)",
    "record_node": "definition.record(event)",
    "wait_node": "definition.wait(event)",
    "callback_node": "definition.callback(nothing)",
    "if_node": "definition.if_then(condition)",
    "if_else_node": "definition.if_else(condition)",
    "while_node": "definition.while_loop(condition)",
    "switch_node": "definition.switch(condition, 2)",
    "executable": "definition.instantiate()",
    "complete_options": "GraphCompleteOptions()",
    "print_options": "GraphDebugPrintOptions()",
    **{
        f"live_{kind}_node": f"{kind}_node; executable[{kind}_node]"
        for kind in ("kernel", "memset", "memcpy", "child", "record", "wait", "callback")
    },
}

_TEXTURES = {
    "array_options": "OpaqueArrayOptions((32, 32), ArrayFormatType.FLOAT32, 1, True)",
    "mipmap_options": "MipmappedArrayOptions((32, 32), ArrayFormatType.FLOAT32, 1, 2)",
    "texture_options": "TextureObjectOptions()",
    "opaque": "device.create_opaque_array(array_options)",
    "mipmap": "device.create_mipmapped_array(mipmap_options)",
    "level": "mipmap.get_level(0)",
    "descriptor": "ResourceDescriptor.from_opaque_array(opaque)",
    "mipmap_descriptor": "ResourceDescriptor.from_mipmapped_array(mipmap)",
    "linear_descriptor": "ResourceDescriptor.from_linear(buffer, format='float32', num_channels=1)",
    "texture_object": "device.create_texture_object(resource=descriptor)",
    "surface": "device.create_surface_object(resource=descriptor)",
}

SUBJECTS = _DEVICE | _STREAMS | _MEMORY | _IMPORTED | _KERNELS | _GRAPHS | _TEXTURES
# These serve only as arguments.
UNSWEPT = {"address": "int(other_buffer.handle)", "source_kernel": "cudakit.kernel(SOURCE, 'store')"}

# What a program may close. The default pools and streams are shared with the programs that follow.
CLOSABLE = {
    *("green", "stream", "other_stream", "green_stream", "borrowed_stream", "foreign_stream"),
    *("event", "new_event", "timed_event", "shared_event", "imported_event"),
    *("pool", "shared_pool", "pinned_pool", "managed_pool", "imported_pool", "allocation_handle"),
    *("buffer", "other_buffer", "pinned", "managed", "virtual", "shared_buffer", "borrowed_buffer"),
    *("imported_buffer", "imported_handle", "new_builder", "builder", "built", "graph", "executable"),
    *("opaque", "mipmap", "level", "texture_object", "surface"),
    *(name for name in _GRAPHS if name.endswith("node") and not name.startswith("live_")),
}
