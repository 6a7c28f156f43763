"""A right call of each public constructor, method and function of core.

Each argument in braces is made wrong in turn. One that starts with `@` is an address or a process's id, and is
given no other int. Nothing here changes a setting of the machine, or touches another process.
"""

_DEVICE = """
Device({0})
Device({device})
Device.get_all_devices()
device.to_system_device()
device.can_access_peer({0})
device.set_current({context})
device.set_current({green})
device.create_context({context_options})
device.create_context(ContextOptions({[sm_part]}))
device.create_context(ContextOptions([{sm_part}, {workqueue}]))
device.create_context(ContextOptions([dry_sm_part]))
device.create_context()
device.sync()
device.memory_resource = {pool}; device.memory_resource
green.create_stream({stream_options})
green.close()
context.create_stream()
device.set_current(green); green.close()
sm.split({sm_options}, dry_run={False})
sm.split(SMResourceOptions(count={16}, coscheduled_sm_count={None}, backfill={False}))
sm.split(SMResourceOptions(count=({@16}, 16), preferred_coscheduled_sm_count={None}))
dry_sm_part.split(sm_options)
workqueue.configure({workqueue_options})
workqueue.configure(WorkqueueResourceOptions({'green_ctx_balanced'}, {2})); workqueue
Host({0})
Host(is_numa_current={True})
Host(0, is_numa_current=True)
Host.numa_current()
device is Device(0), host is Host(), properties is device.properties, resources is device.resources
"""

_STREAMS = """
device.create_stream({foreign})
device.create_stream({stream})
device.create_stream(foreign, stream_options)
device.create_stream(speaking({(0, 0)}))
device.create_stream(speaking(({0}, {@0})))
device.create_stream(options={stream_options})
device.create_stream(options=dict(nonblocking=False))
device.create_stream(options=StreamOptions({False}, {-1}))
device.create_event({event_options})
device.create_event(dict(timing_enabled=True))
device.create_event(EventOptions({True}, {True}, {False}))
Stream.from_handle({@int(stream.handle)})
Stream.from_handle(stream.handle)
stream.sync()
stream.close()
stream.record({event})
stream.record(options={event_options})
stream.record(event, {event_options})
stream.record(shared_event)
stream.record(imported_event)
stream.wait({event})
stream.wait({other_stream})
stream.wait(foreign)
stream.wait(builder)
stream.wait({imported_event})
stream.create_graph_builder()
stream.__cuda_stream__()[0]
event.sync()
event.close()
new_event.sync()
imported_event.sync()
timed_event - {timed_event}
event - event
timed_event - device.create_event(EventOptions(timing_enabled=True))
Event.from_ipc_descriptor({imported_event_descriptor})
host_launch({stream}, {nothing}); stream.sync()
host_launch(stream, nothing, user_data={None}); stream.sync()
host_launch(stream, c_nothing, user_data={b'1234'}); stream.sync()
host_launch(builder, nothing)
len(pack_host_copy_args({pinned}, {array}, {16}))
"""

_POOLS = "pool pinned_pool managed_pool legacy_memory graph_memory virtual_memory base_memory imported_pool"
_MEMORY = """
device.allocate({64}, stream={stream})
device.allocate(64)
device.allocate(1 << 50, stream=stream)
device.allocate(64, stream=foreign)
device.allocate(64, stream=builder)
graph_memory.allocate({64}, stream={builder})
graph_memory.trim()
graph_memory.close()
pool.trim({0})
PinnedMemoryResource().attributes
pool_attributes is pool.attributes
pool.close()
imported_pool.trim(0)
pool_attributes; pool.close(); pool_attributes
pool.peer_accessible_by = {[]}; pool.peer_accessible_by
pool.peer_accessible_by = [{0}]; pool.peer_accessible_by
imported_pool.peer_accessible_by = []
peers.add({0})
peers.discard({0})
{0} in peers
DeviceMemoryResource({0}, {pool_options})
DeviceMemoryResource(0, dict(max_size=1 << 25))
DeviceMemoryResource(0, DeviceMemoryResourceOptions({False}, {1 << 25}))
DeviceMemoryResource.from_registry({uuid.UUID(int=1)})
DeviceMemoryResource.from_registry(imported_pool.uuid) is imported_pool
DeviceMemoryResource.from_allocation_handle({0}, {imported_handle})
DeviceMemoryResource.from_allocation_handle(0, imported_handle).register({uuid.uuid4()})
shared_pool.register({uuid.uuid4()})
pool.register(uuid.uuid4())
int(allocation_handle) > 0
allocation_handle.close()
PinnedMemoryResource({pinned_options})
PinnedMemoryResource(PinnedMemoryResourceOptions({False}, {1 << 25}, {0}))
PinnedMemoryResource.from_registry({uuid.UUID(int=1)})
PinnedMemoryResource.from_allocation_handle({exported('shared_pinned_pool.allocation_handle')})
shared_pinned_pool.register({uuid.uuid4()})
ManagedMemoryResource({managed_options})
ManagedMemoryResource(ManagedMemoryResourceOptions({0}, {'device'}))
ManagedMemoryResource(ManagedMemoryResourceOptions({None}, 'host'))
ManagedMemoryResource(ManagedMemoryResourceOptions({0}, 'host_numa'))
GraphMemoryResource({0})
VirtualMemoryResource({0}, {virtual_options})
virtual_memory.modify_allocation({virtual}, {1 << 22}, {virtual_options})
virtual_memory.modify_allocation(buffer, 1 << 22)
virtual_memory.allocate(64)
legacy_memory.allocate(64)
virtual.close({stream})
Buffer.from_handle({@address}, {64}, None, {other_buffer}, stream={None})
Buffer.from_handle(address, 64, {recording_memory()}, stream={stream})
Buffer.from_handle(address, 64, recording_memory(), other_buffer)
made = recording_memory(); Buffer.from_handle(address, 64, made).close({stream}); made.freed
ManagedBuffer.from_handle({@int(managed.handle)}, {64}, owner=managed)
ManagedBuffer.from_handle(address, 64).read_mostly
imported_descriptor; Buffer.from_ipc_descriptor({imported_pool}, {imported_descriptor}, stream={stream})
imported_descriptor; Buffer.from_ipc_descriptor(pool, imported_descriptor, stream=stream)
buffer.close({stream})
buffer.set_deallocation_stream({stream})
borrowed_buffer.set_deallocation_stream({stream})
imported_buffer.close({stream})
buffer.__enter__()
buffer.copy_to({other_buffer}, stream={stream}, options={None})
buffer.copy_to(stream={stream})
buffer.copy_to(empty_buffer, stream=stream)
buffer.copy_to(other_buffer, stream=builder)
borrowed_buffer.copy_to(stream=stream)
imported_buffer.copy_to(buffer, stream=stream)
imported_buffer.copy_to(stream=stream)
buffer.copy_from({other_buffer}, stream={stream}, options={copy_options})
buffer.copy_from(other_buffer, stream=default_stream, options=copy_options)
buffer.copy_from(other_buffer, stream=builder, options=copy_options)
buffer.copy_from(pinned, stream=stream, options=CopyOptions({'any'}, {host}, {device}, {'default'}))
pinned.fill({7}, stream={stream}); read(pinned)
pinned.fill(np.float32(2), stream=stream); read(pinned)
pinned.fill(np.float64(2), stream=stream); read(pinned)
pinned.fill(256, stream=stream)
empty_buffer.fill(7, stream=stream)
imported_buffer.fill(7, stream=stream)
buffer.__dlpack__(stream={None}, max_version={(1, 0)}, dl_device={None}, copy={None})
buffer.__dlpack_device__()
pinned.__dlpack_device__()
managed.__dlpack_device__()
host_buffer.__dlpack_device__()
np.from_dlpack(pinned)
managed.prefetch({device}, stream={stream})
managed.prefetch(host, stream=stream); stream.sync(); managed.last_prefetch_location
managed.discard(stream={stream})
managed.discard_prefetch({device}, stream={stream})
managed.read_mostly = {True}; managed.read_mostly
managed.preferred_location = {device}; managed.preferred_location
managed.preferred_location = numa_host; managed.preferred_location
managed.accessed_by = {[device]}; managed.accessed_by
accessors.add({device}); accessors
accessors.add(numa_host); accessors
accessors.discard({device})
{device} in accessors
copy_batch({stream}, {[buffer]}, {[other_buffer]}, options={copy_options})
copy_batch(stream, [{buffer}], [{other_buffer}], options=[{copy_options}])
copy_batch(default_stream, [buffer], [other_buffer])
copy_batch(builder, [buffer], [other_buffer])
discard_batch({stream}, {[managed]})
discard_batch(stream, [{managed}])
prefetch_batch({stream}, {[managed]}, {device})
prefetch_batch(stream, [{managed}], [{device}])
discard_prefetch_batch({stream}, {[managed]}, {device})
"""
_VIRTUAL_OPTIONS = {
    "allocation_type": "'pinned'",
    "location_type": "'host_numa'",
    "handle_type": "'posix_fd'",
    "granularity": "'minimum'",
    "gpu_direct_rdma": "False",
    "addr_hint": "0",
    "addr_align": "1 << 21",
    "peers": "[]",
    "self_access": "'rw'",
    "peer_access": "'rw'",
    "numa_id": "None",
}

_VIEWS = """
StridedMemoryView({array}, {-1})
StridedMemoryView.from_dlpack({buffer}, {@-1})
StridedMemoryView.from_any_interface({buffer}, {@-1})
StridedMemoryView.from_array_interface({array})
StridedMemoryView.from_cuda_array_interface({described(address)}, {@-1})
StridedMemoryView.from_buffer({buffer}, {(4, 4)}, {(4, 1)}, dtype={np.dtype('f4')}, is_readonly={False})
StridedMemoryView.from_buffer(buffer, ({4}, 4), ({4}, 1), itemsize={4})
StridedMemoryView.from_buffer(buffer, (4096, 4), itemsize=4)
StridedMemoryView.from_buffer(buffer, (4,), itemsize=2, dtype=np.dtype('f4'))
view.view({None}, {np.dtype('i4')})
view.view(dtype=np.dtype('i2'))
view.copy_from({other_view}, {stream})
view.copy_to({other_view}, {stream})
view.__dlpack__(stream={None}, max_version={(1, 0)}, dl_device={None}, copy={None})
view.__dlpack_device__()
view.as_tensor_map({(8, 8)}, element_strides={(1, 1)}, data_type={np.dtype('f4')})
view.as_tensor_map(({8}, 8), interleave={None}, swizzle={None}, l2_promotion={None}, oob_fill={None})
view.as_tensor_map(options={tensor_map_options})
view.as_tensor_map((8, 8), options=tensor_map_options)
host_view.as_tensor_map((8,))
TensorMapDescriptorOptions({(8, 8)}, {(1, 1)}, {None}, swizzle={tensor_map_options.swizzle})
tensor_map.replace_address({other_view})
args_viewable_as_strided_memory({(0,)})(lambda x: x.view(-1))({array})
hasattr(StridedMemoryView, '__c_dlpack_exchange_api__'), hasattr(StridedMemoryView, '__dlpack_c_exchange_api__')
"""

_KERNELS = """
LaunchConfig({2}, None, {32}, {16}, {False}, {False}, {None}, {None})
LaunchConfig(({2}, 2), {2}, (32, {1}), cluster_scheduling_policy_preference={'SPREAD'})
LaunchConfig((1, 1, 1, 1), None, 1)
LaunchConfig(1, None, 2048)
config.grid = (2, 1, 1); config.grid
config.grid = {2}; config.grid
config.block = (2, 1, 1); config.block
config.cluster = (2, 1, 1); config.cluster
config.shmem_size = {16}; config.shmem_size
config.is_cooperative = {True}; config.is_cooperative
config.priority = {0}; config.priority
launch({stream}, {config}, {idle})
launch(foreign, config, idle)
launch(stream, cluster_config, idle)
launch(stream, LaunchConfig(1, None, 2048), idle)
launch(stream, LaunchConfig(1, None, 1, 1 << 20), idle)
launch(stream, LaunchConfig(1 << 20, None, 1024, is_cooperative=True), idle)
launch(stream, config, kernel, {@pinned}, {7}); read(pinned)
launch(stream, config, borrowed_kernel, pinned, np.int32(7)); read(pinned)
launch(stream, config, kernel, int(pinned.handle), ctypes.c_int(7)); read(pinned)
launch(stream, config, kernel, imported_buffer, 7)
Kernel.from_handle({@int(kernel.handle)}, {code})
Kernel.from_handle(kernel.handle)
code.get_kernel({'_Z4idlev'})
code.get_kernel(b'_Z4idlev')
code.get_module()
ObjectCode.from_cubin({CUBIN}, name={'name'}, symbol_mapping={dict(a=b'b')}).code_type
ObjectCode.from_cubin({CUBIN}).get_kernel('_Z4idlev')
ObjectCode.from_ltoir(b'code').get_kernel('idle')
ObjectCode.from_object(b'code').get_kernel('idle')
ObjectCode.from_library(b'code').get_kernel('idle')
kernel_attributes[{0}]
kernel_attributes is kernel.attributes, occupancy is kernel.occupancy
occupancy.max_active_blocks_per_multiprocessor({32}, {0})
occupancy.max_potential_block_size({0}, {256})
occupancy.available_dynamic_shared_memory_per_block({1}, {32})
occupancy.max_potential_cluster_size({config}, stream={stream})
occupancy.max_active_clusters({cluster_config}, stream={stream})
"""

_BUILDERS = """
new_builder.begin_building({'relaxed'})
new_builder.end_building()
new_builder.complete()
new_builder.split(2)
new_builder.create_condition()
new_builder.callback(nothing)
new_builder.debug_dot_print('graph.dot')
new_builder.embed(built)
builder.begin_building()
builder.end_building()
builder.complete()
builder.close()
builder.debug_dot_print('graph.dot')
builder.__cuda_stream__()[0]
made = builder.split({@2}); GraphBuilder.join(*made); len(made)
builder.split(1)
builder.split(-1)
GraphBuilder.join({builder}, {branch})
GraphBuilder.join(builder)
branch; builder.end_building()
branch.end_building()
builder.create_condition({1})
builder.if_then({builder_condition})
builder.if_else({builder_condition})
builder.while_loop({builder_condition})
builder.switch({builder_condition}, {2})
builder.if_then(condition)
body_builder.begin_building().end_building().complete()
builder.embed({built})
builder.embed(builder)
builder.callback({nothing}, user_data={None})
builder.callback(c_nothing, user_data={b'1234'})
built.begin_building()
built.end_building()
built.complete({complete_options})
built.complete(GraphCompleteOptions({False}, {stream}, {False}, {False}))
built.debug_dot_print({'graph.dot'}, {print_options})
built.debug_dot_print(b'graph.dot', GraphDebugPrintOptions({True}))
built.split(2)
graph.launch({stream})
graph.launch(foreign)
graph.upload({stream})
graph.update({built})
graph.update(child)
graph.update(builder)
graph.update(definition)
graph.close()
made = weakref.ref(buffer); kernel_node; del buffer; gc.collect(); made() is None
made = weakref.ref(buffer); memset_node; del buffer; gc.collect(); made() is None
made = weakref.ref(buffer); memcpy_node; del buffer; gc.collect(); made() is None
"""

# Methods that a definition and a node both have.
_ADDING = """
allocate({64}, device={0}, memory_type={'device'}, peer_access={[]})
allocate(64, memory_type='host')
allocate(64, memory_type='managed')
allocate(64, peer_access=[{0}])
deallocate({@alloc_node.dptr})
memset({@buffer}, {7}, {16}, {2}, {64}, dst_owner={None})
memset({@address}, np.float32(1), 16, dst_owner={other_buffer})
memset(buffer, 7, 8192)
launch({config}, {kernel}, buffer, 7)
launch(cluster_config, idle)
join({other_node})
join(child.empty())
memcpy({@buffer}, {@pinned}, {64}, dst_owner={None}, src_owner={None})
memcpy(buffer, pinned, 8192)
embed({child})
embed(definition)
record({event})
wait({event})
callback({nothing}, user_data={None})
callback(c_nothing, user_data={b'1234'})
if_then({condition})
if_then(child.create_condition())
if_else({condition})
while_loop({condition})
switch({condition}, {2})
"""

_DEFINITIONS = """
definition.create_condition({1})
definition.instantiate({complete_options})
definition.debug_dot_print({'graph.dot'}, {print_options})
node.join(); definition.nodes(), definition.edges()
node.destroy()
node.graph == definition
node.succ = {[other_node]}; node.succ
node.pred = [{other_node}]; node.pred
node.succ.add({other_node}); node.succ
node.succ.add(node)
node.succ.add(child.empty())
node.succ.discard({other_node})
node.succ.remove({other_node})
node.succ.update({[other_node]}); node.succ
{other_node} in successors
successors.clear(); successors
successors.pop()
successors | set()
kernel_node.update(config={config}, kernel={kernel}, args={(buffer, 8)}); kernel_node
kernel_node.update(kernel=idle)
kernel_node.update()
memset_node.update(dst={@other_buffer}, value={8}, width={16}, height={2}, pitch={64}); memset_node
memset_node.update(dst_owner={other_buffer})
memcpy_node.update(dst={@other_buffer}, src={@buffer}, size={32}); memcpy_node
memcpy_node.update(src_owner={buffer})
child_node.update({child})
record_node.update({new_event})
wait_node.update({new_event})
callback_node.update({nothing}, user_data={None})
kernel_node; executable[{kernel_node}]
node; executable[node]
if_node; executable[if_node]
graph[kernel_node]
live_kernel_node.update(config={config}, kernel={kernel}, args={(buffer, 8)})
live_memset_node.update(dst={@other_buffer}, value={8}, width={16}, height={1}, pitch={0})
live_memcpy_node.update(dst={@other_buffer}, src={@buffer}, size={32})
live_child_node.update({child})
live_record_node.update({new_event})
live_wait_node.update({new_event})
live_callback_node.update({nothing}, user_data={None})
live_kernel_node.disable(); live_kernel_node.is_enabled
live_memset_node.disable(); live_memset_node.enable(); live_memset_node.is_enabled
live_memcpy_node.disable(); live_memcpy_node.is_enabled
live_kernel_node; executable.close(); live_kernel_node.disable()
live_kernel_node; kernel_node.destroy(); live_kernel_node.disable()
"""

_TEXTURES = """
device.create_opaque_array({array_options})
device.create_opaque_array(OpaqueArrayOptions({(8, 8)}, {'float32'}, {2}, {False}))
device.create_opaque_array(OpaqueArrayOptions(({8},), np.dtype('f4'), 1))
device.create_mipmapped_array({mipmap_options})
device.create_mipmapped_array(MipmappedArrayOptions({(8, 8)}, {'float32'}, {2}, {2}, {False}))
device.create_mipmapped_array(MipmappedArrayOptions((8, 8), 'float32', 1, 20))
mipmap.get_level({1})
mipmap.get_level(2)
mipmap.close()
opaque.copy_from({buffer}, stream={stream})
opaque.copy_from(array, stream=stream); stream.sync()
opaque.copy_from(empty_buffer, stream=stream)
opaque.copy_to({buffer}, stream={stream})
opaque.copy_to(bytes(4096), stream=stream)
opaque.close()
ResourceDescriptor.from_opaque_array({opaque})
ResourceDescriptor.from_mipmapped_array({mipmap})
ResourceDescriptor.from_linear({buffer}, format={'float32'}, num_channels={1}, size_bytes={64})
ResourceDescriptor.from_pitch2d({buffer}, format='uint8', num_channels={1}, width={4}, height={4}, pitch_bytes={512})
device.create_texture_object(resource={descriptor}, options={texture_options})
device.create_texture_object(resource=linear_descriptor)
device.create_texture_object(resource=mipmap_descriptor)
descriptor; opaque.close(); device.create_texture_object(resource=descriptor)
device.create_surface_object(resource={descriptor})
device.create_surface_object(resource=linear_descriptor)
texture_object.close()
surface.close()
GraphicsResource.from_gl_buffer({1}, flags={'read_only'}, stream={None})
GraphicsResource.from_gl_image({1}, {3553}, flags={['read_only']})
"""
_TEXTURE_OPTIONS = {
    "address_mode": "('wrap', 'clamp')",
    "filter_mode": "'linear'",
    "read_mode": "'element_type'",
    "normalized_coords": "True",
    "max_anisotropy": "2",
    "mipmap_filter_mode": "'linear'",
    "mipmap_level_bias": "1.5",
    "max_mipmap_level_clamp": "1.5",
    "border_color": "(1.0, 0.0, 0.0, 1.0)",
}

_MACHINE = """
checkpoint.Process({os.getpid()}).pid == os.getpid()
checkpoint.Process(os.getpid()).state
checkpoint.Process(os.getpid()).unlock()
checkpoint.Process(os.getpid()).restore({None})
system.Device(index={0}).index
system.Device(uuid={device.uuid}).index
system.Device(pci_bus_id={device.pci_bus_id}).index
system.Device()
type(system.Device(index=0).get_clock({'sm'})).__name__
system.Device(index=0).get_cpu_affinity({'node'})
system.Device(index=0).get_memory_affinity({'node'})
type(system.Device(index=0).get_fan({0})).__name__
type(system.Device(index=0).get_nvlink({0})).__name__
len(system.Device(index=0).get_field_values({[1]}))
len(list(system.Device(index=0).get_topology_nearest_gpus({'system'})))
len(list(system.Device.get_all_devices_with_cpu_affinity({0})))
system.get_p2p_status({system.Device(index=0)}, system.Device(index=0), {'read'})
system.get_topology_common_ancestor({system.Device(index=0)}, system.Device(index=0))
type(system.get_process_name({@os.getpid()})).__name__
"""

# What the reference lacks. It is swept only for crashes.
_OWN = """
cudakit.empty({(4,)}, {'float32'}, stream={stream})
cudakit.zeros({4}, {'float32'}, stream={stream})
cudakit.to_device({array}, stream={stream}).to_numpy()
cudakit.zeros(1024, 'float32').copy_from({array})
cudakit.zeros(4).__dlpack__(stream={@None}, max_version={(1, 0)})
buffer[{slice(8, 16)}]
buffer[{8}:{16}]
stream.capture({complete_options}).__enter__()
code.get_variable({'name'})
builder.split(1 << 70)
source_kernel[{1}, {1}, {stream}, {0}]({@buffer}, {7})
source_kernel[{config}, {stream}](None, 7)
source_kernel.over({1}, {1}, block={32}, stream={stream}, shmem_size={0})(None, 7)
"""


def _lines(*texts):
    return [line for text in texts for line in text.splitlines() if line]


OWN_CALLS = _lines(_OWN)
CALLS = [
    *_lines(_DEVICE, _STREAMS, _MEMORY, _VIEWS, _KERNELS, _BUILDERS, _DEFINITIONS, _TEXTURES, _MACHINE),
    *(f"{pool}.allocate({{64}}, stream={{stream}})" for pool in _POOLS.split()),
    *(f"{pool}.deallocate({{@0}}, {{0}}, stream={{stream}})" for pool in _POOLS.split()),
    *(
        f"VirtualMemoryResource(0, VirtualMemoryResourceOptions({name}={{{value}}})).allocate(64)"
        for name, value in _VIRTUAL_OPTIONS.items()
    ),
    *(f"{receiver}.{call}" for receiver in ("definition", "node") for call in _lines(_ADDING)),
    *(
        f"device.create_texture_object(resource=descriptor, options=TextureObjectOptions({name}={{{value}}}))"
        for name, value in _TEXTURE_OPTIONS.items()
    ),
]
