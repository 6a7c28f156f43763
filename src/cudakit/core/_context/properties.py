"""The limits and abilities of a device."""

from __future__ import annotations

from typing import Any

from cudakit.bindings import driver

from .._native import cu
from .._native.driver import INVALID_VALUE
from .._native.errors import CUDAError, UsageError

# These can change while a process runs. The others are read once.
_CHANGING = frozenset({"clock_rate", "compute_mode", "kernel_exec_timeout", "memory_clock_rate"})
# An attribute that is newer than the driver reads as 0 or False, except these.
_WHEN_UNKNOWN = {"host_numa_id": -1, "mem_sync_domain_count": 1}


class DeviceProperties:
    """The attributes of a device, each named after its `CU_DEVICE_ATTRIBUTE_` constant.

    Sizes are in bytes, clock rates in kHz, and the extents of textures and surfaces in elements.
    """

    _id: int
    _known: dict[str, int]

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise UsageError("Get DeviceProperties from Device.properties.")

    @classmethod
    def _of(cls, device_id: int) -> DeviceProperties:
        properties = cls.__new__(cls)
        properties._id, properties._known = device_id, {}
        return properties

    def _read(self, name: str) -> int:
        if name in _CHANGING or name not in self._known:
            attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name.upper()}")
            try:
                self._known[name] = cu.cuDeviceGetAttribute(attribute, self._id)
            except CUDAError as error:
                if error.status != INVALID_VALUE:
                    raise
                self._known[name] = _WHEN_UNKNOWN.get(name, 0)
        return self._known[name]

    async_engine_count: int
    can_flush_remote_writes: bool
    can_map_host_memory: bool
    can_tex2d_gather: bool
    can_use_64_bit_stream_mem_ops: bool
    can_use_host_pointer_for_registered_mem: bool
    can_use_stream_wait_value_nor: bool
    clock_rate: int
    cluster_launch: bool
    compute_capability_major: int
    compute_capability_minor: int
    compute_mode: int
    compute_preemption_supported: bool
    concurrent_kernels: bool
    concurrent_managed_access: bool
    cooperative_launch: bool
    d3d12_cig_supported: bool
    deferred_mapping_cuda_array_supported: bool
    direct_managed_mem_access_from_host: bool
    dma_buf_supported: bool
    ecc_enabled: bool
    generic_compression_supported: bool
    global_l1_cache_supported: bool
    global_memory_bus_width: int
    gpu_direct_rdma_flush_writes_options: int
    gpu_direct_rdma_supported: bool
    gpu_direct_rdma_with_cuda_vmm_supported: bool
    gpu_direct_rdma_writes_ordering: int
    gpu_overlap: bool
    gpu_pci_device_id: int
    gpu_pci_subsystem_id: int
    handle_type_fabric_supported: bool
    handle_type_posix_file_descriptor_supported: bool
    handle_type_win32_handle_supported: bool
    handle_type_win32_kmt_handle_supported: bool
    host_alloc_dma_buf_supported: bool
    host_memory_pools_supported: bool
    host_native_atomic_supported: bool
    host_numa_id: int
    host_numa_memory_pools_supported: bool
    host_numa_multinode_ipc_supported: bool
    host_numa_virtual_memory_management_supported: bool
    host_register_supported: bool
    host_virtual_memory_management_supported: bool
    integrated: bool
    ipc_event_supported: bool
    kernel_exec_timeout: bool
    l2_cache_size: int
    local_l1_cache_supported: bool
    managed_memory: bool
    max_access_policy_window_size: int
    max_block_dim_x: int
    max_block_dim_y: int
    max_block_dim_z: int
    max_blocks_per_multiprocessor: int
    max_grid_dim_x: int
    max_grid_dim_y: int
    max_grid_dim_z: int
    max_persisting_l2_cache_size: int
    max_pitch: int
    max_registers_per_block: int
    max_registers_per_multiprocessor: int
    max_shared_memory_per_block: int
    max_shared_memory_per_block_optin: int
    max_shared_memory_per_multiprocessor: int
    max_threads_per_block: int
    max_threads_per_multiprocessor: int
    maximum_surface1d_layered_layers: int
    maximum_surface1d_layered_width: int
    maximum_surface1d_width: int
    maximum_surface2d_height: int
    maximum_surface2d_layered_height: int
    maximum_surface2d_layered_layers: int
    maximum_surface2d_layered_width: int
    maximum_surface2d_width: int
    maximum_surface3d_depth: int
    maximum_surface3d_height: int
    maximum_surface3d_width: int
    maximum_surfacecubemap_layered_layers: int
    maximum_surfacecubemap_layered_width: int
    maximum_surfacecubemap_width: int
    maximum_texture1d_layered_layers: int
    maximum_texture1d_layered_width: int
    maximum_texture1d_linear_width: int
    maximum_texture1d_mipmapped_width: int
    maximum_texture1d_width: int
    maximum_texture2d_gather_height: int
    maximum_texture2d_gather_width: int
    maximum_texture2d_height: int
    maximum_texture2d_layered_height: int
    maximum_texture2d_layered_layers: int
    maximum_texture2d_layered_width: int
    maximum_texture2d_linear_height: int
    maximum_texture2d_linear_pitch: int
    maximum_texture2d_linear_width: int
    maximum_texture2d_mipmapped_height: int
    maximum_texture2d_mipmapped_width: int
    maximum_texture2d_width: int
    maximum_texture3d_depth: int
    maximum_texture3d_depth_alternate: int
    maximum_texture3d_height: int
    maximum_texture3d_height_alternate: int
    maximum_texture3d_width: int
    maximum_texture3d_width_alternate: int
    maximum_texturecubemap_layered_layers: int
    maximum_texturecubemap_layered_width: int
    maximum_texturecubemap_width: int
    mem_decompress_algorithm_mask: int
    mem_decompress_maximum_length: int
    mem_sync_domain_count: int
    memory_clock_rate: int
    memory_pools_supported: bool
    mempool_supported_handle_types: int
    mps_enabled: bool
    multi_gpu_board: bool
    multi_gpu_board_group_id: int
    multicast_supported: bool
    multiprocessor_count: int
    numa_config: int
    numa_id: int
    only_partial_host_native_atomic_supported: bool
    pageable_memory_access: bool
    pageable_memory_access_uses_host_page_tables: bool
    pci_bus_id: int
    pci_device_id: int
    pci_domain_id: int
    read_only_host_register_supported: bool
    reserved_shared_memory_per_block: int
    single_to_double_precision_perf_ratio: int
    sparse_cuda_array_supported: bool
    stream_priorities_supported: bool
    surface_alignment: int
    tcc_driver: bool
    tensor_map_access_supported: bool
    texture_alignment: int
    texture_pitch_alignment: int
    timeline_semaphore_interop_supported: bool
    total_constant_memory: int
    unified_addressing: bool
    unified_function_pointers: bool
    virtual_memory_management_supported: bool
    vulkan_cig_supported: bool
    warp_size: int


def _attribute(name: str, kind: type) -> Any:
    doc = f"The driver's `CU_DEVICE_ATTRIBUTE_{name.upper()}`, as {'a bool' if kind is bool else 'an int'}."
    return property(lambda self: kind(self._read(name)), doc=doc)


for _name, _kind in DeviceProperties.__annotations__.items():
    if not _name.startswith("_"):
        setattr(DeviceProperties, _name, _attribute(_name, bool if _kind == "bool" else int))
