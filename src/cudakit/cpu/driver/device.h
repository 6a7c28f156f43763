// Initialisation, devices, and the places where memory can be.
#pragma once

#include <pthread.h>
#include <unistd.h>

#include "../abi.h"
#include "call.h"

namespace runtime = cudakit::runtime;

std::string bad_setting;  // the error that cuInit reports for a bad environment variable

int read_setting(const std::string& name, int lowest, int highest, int standard) {
  const char* text = std::getenv(name.c_str());
  if (!text || !*text) return standard;
  char* end;
  long number = std::strtol(text, &end, 10);
  if (!*end && lowest <= number && number <= highest) return number;
  bad_setting =
      name + " must be a whole number from " + std::to_string(lowest) + " to " + std::to_string(highest);
  return standard;
}

// 1000 * major + 10 * minor. The default is the version of NVIDIA's driver that this one was tested against.
const int driver_version = read_setting("CUDAKIT_CPU_DRIVER_VERSION", 12000, CUDA_VERSION, 13000);
const int device_count = read_setting("CUDAKIT_CPU_DEVICES", 0, 16, 1);
const size_t page_size = sysconf(_SC_PAGESIZE);
const size_t total_memory = sysconf(_SC_PHYS_PAGES) * page_size;

// The limits of compute capability 9.0, on a part with few multiprocessors.
constexpr int multiprocessors = 8;
constexpr int warp_size = 32;
constexpr int threads_per_multiprocessor = 2048;
constexpr int blocks_per_multiprocessor = 32;
constexpr int default_shared_bytes = 48 * 1024;
constexpr int reserved_shared_bytes = 1024;
constexpr int shared_bytes_per_multiprocessor = runtime::max_shared_bytes + reserved_shared_bytes;
constexpr int max_block[3] = {1024, 1024, 64};
constexpr int max_grid[3] = {2147483647, 65535, 65535};
constexpr int max_cluster_blocks = 8;
constexpr int max_texture_width = 131072, max_texture_height = 65536, max_texture_depth = 16384;
constexpr int texture_alignment = 512, texture_pitch_alignment = 32;
constexpr int greatest_priority = -5;
static_assert(multiprocessors * blocks_per_multiprocessor <= runtime::max_cooperative_blocks);

// An attribute that is not here is 0, which says that the device lacks the feature.
#define IS(name, value) {CU_DEVICE_ATTRIBUTE_##name, value}
#define EXTENTS(kind)                                                                                  \
  IS(MAXIMUM_##kind##1D_WIDTH, max_texture_width), IS(MAXIMUM_##kind##2D_WIDTH, max_texture_width),    \
  IS(MAXIMUM_##kind##2D_HEIGHT, max_texture_height), IS(MAXIMUM_##kind##3D_WIDTH, max_texture_depth),  \
  IS(MAXIMUM_##kind##3D_HEIGHT, max_texture_depth), IS(MAXIMUM_##kind##3D_DEPTH, max_texture_depth)
constexpr std::pair<CUdevice_attribute, int> device_attributes[] = {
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
    IS(TEXTURE_ALIGNMENT, texture_alignment),
    IS(TEXTURE_PITCH_ALIGNMENT, texture_pitch_alignment),
    EXTENTS(TEXTURE),
    EXTENTS(SURFACE),
    IS(MAXIMUM_TEXTURE1D_MIPMAPPED_WIDTH, max_texture_width),
    IS(MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH, max_texture_width),
    IS(MAXIMUM_TEXTURE2D_MIPMAPPED_HEIGHT, max_texture_height),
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
#undef EXTENTS
#undef IS

bool is_device(CUdevice device) { return 0 <= device && device < device_count; }

// An ordinal that has been checked.
struct Device {
  const CUdevice ordinal;

  Device(CUdevice given) : ordinal(given) {
    REQUIRE_ELSE(is_device(given), INVALID_DEVICE, "there is no device %d: CUDAKIT_CPU_DEVICES is %d", given,
                 device_count);
  }
  operator CUdevice() const { return ordinal; }
};

// A place is a device's ordinal, or CU_DEVICE_CPU for the host.
CUdevice place_of(const CUmemLocation& location) {
  switch (location.type) {
    case CU_MEM_LOCATION_TYPE_DEVICE: return Device(location.id);
    case CU_MEM_LOCATION_TYPE_HOST_NUMA:
      REQUIRE(location.id == 0, "the CPU device has one NUMA node, so there is no node %d", location.id);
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

ENTRY(cuInit, NoFlags) {
  REQUIRE(bad_setting.empty(), "%s", bad_setting.c_str());
  REQUIRE_ELSE(device_count, NO_DEVICE, "CUDAKIT_CPU_DEVICES is 0");
  if (!is_initialized.exchange(true)) pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
}

ENTRY(cuDeviceGetCount, int& count) { count = device_count; }
ENTRY(cuDeviceGet, CUdevice& handle, Device device) { handle = device; }
ENTRY(cuDeviceTotalMem, size_t& bytes, Device) { bytes = total_memory; }
ENTRY(cuDeviceCanAccessPeer, int& can_access, Device device, Device peer) { can_access = device != peer; }

ENTRY(cuDeviceGetName, char* name, int size, Device) {
  REQUIRE(name && size > 0, "there is no room for the name");
  std::snprintf(name, size, "cudakit CPU device");
}

ENTRY(cuDeviceGetUuid, CUuuid& uuid, Device device) {
  std::memcpy(uuid.bytes, "cudakit cpu    ", sizeof uuid.bytes);
  uuid.bytes[15] = device;
}

ENTRY(cuDeviceGetAttribute, int& value, CUdevice_attribute name, Device device) {
  REQUIRE(0 < name && name < CU_DEVICE_ATTRIBUTE_MAX, "the device attribute %d is unknown", name);
  value = name == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID ? device.ordinal : 0;
  for (auto& attribute : device_attributes)
    if (attribute.first == name) value = attribute.second;
}

ENTRY(cuDeviceComputeCapability, int& major, int& minor, Device device) {
  cuDeviceGetAttribute_body(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  cuDeviceGetAttribute_body(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

ENTRY(cuDeviceGetPCIBusId, char* text, int size, Device device) {
  REQUIRE(text && size > 0, "there is no room for the bus id");
  std::snprintf(text, size, "0000:%02X:00.0", device.ordinal);
}

ENTRY(cuDeviceGetByPCIBusId, CUdevice& device, const char* text) {
  for (device = 0; device < device_count; device++) {
    char bus_id[32];
    cuDeviceGetPCIBusId_body(bus_id, sizeof bus_id, device);
    if (!strcasecmp(bus_id, &at(text))) return;
  }
  fail(CUDA_ERROR_INVALID_DEVICE, "no device has the bus id %s", text);
}
