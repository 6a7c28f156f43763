#include "device.h"

#include <strings.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

namespace cudakit::cpu {
namespace {

struct DeviceAttribute {
  CUdevice_attribute name;
  int value;
};

// An attribute that is not here is 0, which says that the device lacks the feature.
#define IS(name, value) {CU_DEVICE_ATTRIBUTE_##name, value}
constexpr DeviceAttribute device_attributes[] = {
    IS(COMPUTE_CAPABILITY_MAJOR, 9),
    IS(MULTIPROCESSOR_COUNT, multiprocessors),
    IS(WARP_SIZE, warp_size),
    IS(MAX_THREADS_PER_BLOCK, runtime::max_block_threads),
    IS(MAX_BLOCK_DIM_X, max_block[0]),
    IS(MAX_BLOCK_DIM_Y, max_block[1]),
    IS(MAX_BLOCK_DIM_Z, max_block[2]),
    IS(MAX_GRID_DIM_X, max_grid[0]),
    IS(MAX_GRID_DIM_Y, max_grid[1]),
    IS(MAX_GRID_DIM_Z, max_grid[2]),
    IS(MAX_THREADS_PER_MULTIPROCESSOR, threads_per_multiprocessor),
    IS(MAX_BLOCKS_PER_MULTIPROCESSOR, blocks_per_multiprocessor),
    IS(MAX_SHARED_MEMORY_PER_BLOCK, default_shared_bytes),
    IS(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, runtime::max_shared_bytes),
    IS(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, shared_bytes_per_multiprocessor),
    IS(RESERVED_SHARED_MEMORY_PER_BLOCK, reserved_shared_bytes),
    IS(MAX_REGISTERS_PER_BLOCK, 65536),
    IS(MAX_REGISTERS_PER_MULTIPROCESSOR, 65536),
    IS(TOTAL_CONSTANT_MEMORY, 65536),
    IS(MAX_PITCH, 2147483647),
    IS(TEXTURE_ALIGNMENT, 512),
    IS(TEXTURE_PITCH_ALIGNMENT, 32),
    IS(SURFACE_ALIGNMENT, 512),
    IS(CLOCK_RATE, 1000000),
    IS(MEMORY_CLOCK_RATE, 1600000),
    IS(GLOBAL_MEMORY_BUS_WIDTH, 128),
    IS(L2_CACHE_SIZE, 4 << 20),
    IS(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 2),
    IS(ASYNC_ENGINE_COUNT, 2),
    IS(MEM_SYNC_DOMAIN_COUNT, 1),
    IS(NUMA_ID, -1),
    IS(GPU_OVERLAP, true),
    IS(CONCURRENT_KERNELS, true),
    IS(STREAM_PRIORITIES_SUPPORTED, true),
    IS(COMPUTE_PREEMPTION_SUPPORTED, true),
    IS(COOPERATIVE_LAUNCH, true),
    IS(CLUSTER_LAUNCH, true),
    IS(GLOBAL_L1_CACHE_SUPPORTED, true),
    IS(LOCAL_L1_CACHE_SUPPORTED, true),
    IS(UNIFIED_ADDRESSING, true),
    IS(CAN_MAP_HOST_MEMORY, true),
    IS(HOST_REGISTER_SUPPORTED, true),
    IS(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, true),
    IS(MANAGED_MEMORY, true),
    IS(CONCURRENT_MANAGED_ACCESS, true),
    IS(MEMORY_POOLS_SUPPORTED, true),
    IS(HOST_MEMORY_POOLS_SUPPORTED, true),
    IS(HOST_NUMA_MEMORY_POOLS_SUPPORTED, true),
    IS(MEMPOOL_SUPPORTED_HANDLE_TYPES, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
    IS(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, true),
    IS(HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, true),
    IS(HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, true),
    IS(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, true),
    IS(IPC_EVENT_SUPPORTED, true),
};
#undef IS

void write_bus_id(char* text, int size, CUdevice device) {
  std::snprintf(text, size, "0000:%02X:00.0", device);
}

}  // namespace

CUdevice checked_device(CUdevice device) {
  require(is_device(device), CUDA_ERROR_INVALID_DEVICE, "there is no device %d: CUDAKIT_CPU_DEVICES is %d",
          device, device_count());
  return device;
}

size_t total_memory() {
  static const size_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return bytes;
}

CUdevice place_of(const CUmemLocation& location) {
  switch (location.type) {
    case CU_MEM_LOCATION_TYPE_DEVICE: return checked_device(location.id);
    case CU_MEM_LOCATION_TYPE_HOST_NUMA:
      require(location.id == 0, "the CPU device has one NUMA node, so there is no node %d", location.id);
      [[fallthrough]];
    case CU_MEM_LOCATION_TYPE_HOST:
    case CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT: return CU_DEVICE_CPU;
    default:
      fail(CUDA_ERROR_INVALID_VALUE, "the location type %d is not a device or the host", location.type);
  }
}

CUmemLocation location_of(CUdevice place) {
  if (place == CU_DEVICE_CPU) return {CU_MEM_LOCATION_TYPE_HOST, {0}};
  return {CU_MEM_LOCATION_TYPE_DEVICE, {place}};
}

ENTRY(cuDeviceGetCount, int* count) { at(count) = device_count(); }

ENTRY(cuDeviceGet, CUdevice* device, int ordinal) { at(device) = checked_device(ordinal); }

ENTRY(cuDeviceGetName, char* name, int size, CUdevice device) {
  checked_device(device);
  require(name && size > 0, "there is no room for the name");
  std::snprintf(name, size, "cudakit CPU device");
}

ENTRY(cuDeviceGetUuid, CUuuid* uuid, CUdevice device) {
  std::memcpy(at(uuid).bytes, "cudakit cpu    ", sizeof uuid->bytes);
  uuid->bytes[15] = checked_device(device);
}

ENTRY(cuDeviceTotalMem, size_t* bytes, CUdevice device) {
  checked_device(device);
  at(bytes) = total_memory();
}

ENTRY(cuDeviceGetAttribute, int* value, CUdevice_attribute name, CUdevice device) {
  checked_device(device);
  require(0 < name && name < CU_DEVICE_ATTRIBUTE_MAX, "the device attribute %d is unknown", name);
  at(value) = name == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID ? device : 0;
  for (const DeviceAttribute& attribute : device_attributes)
    if (attribute.name == name) *value = attribute.value;
}

ENTRY(cuDeviceComputeCapability, int* major, int* minor, CUdevice device) {
  cuDeviceGetAttribute_body(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  cuDeviceGetAttribute_body(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

ENTRY(cuDeviceGetPCIBusId, char* text, int size, CUdevice device) {
  require(text && size > 0, "there is no room for the bus id");
  write_bus_id(text, size, checked_device(device));
}

ENTRY(cuDeviceGetByPCIBusId, CUdevice* device, const char* text) {
  for (at(device) = 0; *device < device_count(); ++*device) {
    char bus_id[16];
    write_bus_id(bus_id, sizeof bus_id, *device);
    if (!strcasecmp(bus_id, &at(text))) return;
  }
  fail(CUDA_ERROR_INVALID_DEVICE, "no device has the bus id %s", text);
}

ENTRY(cuDeviceCanAccessPeer, int* can_access, CUdevice device, CUdevice peer) {
  at(can_access) = checked_device(device) != checked_device(peer);
}

}  // namespace cudakit::cpu
