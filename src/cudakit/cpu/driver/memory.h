// Allocations: every range of addresses that a kernel or a copy may use, whatever made it.
#pragma once

#include "device.h"
#include "shared_file.h"
#include "stream.h"

namespace cudakit::cpu {

// Bytes counted against a place's memory for as long as this lives.
class Charge {
 public:
  Charge(CUdevice place, size_t size);
  Charge(const Charge&) = delete;
  ~Charge();

 private:
  CUdevice place;
  size_t size;
};

// Which places may use some memory, and how.
struct Access {
  std::map<CUdevice, CUmemAccess_flags> granted;

  void set(const CUmemAccessDesc* changes, size_t count);
  CUmemAccess_flags of(CUdevice place) const;
};

// Advice on managed memory. Nothing moves on the CPU device, so it is only remembered.
struct PageAdvice {
  bool is_read_mostly = false;
  CUmemLocation preferred = {}, last_prefetch = {};
  uint32_t accessed_by = 0;  // bit 0 for the host, then one for each device
};

struct Allocation : Object {
  enum Origin { plain, host, registered, pool, graph, mapped, variable };

  const Origin origin;
  const CUdevice place;
  const CUdeviceptr start;
  const size_t size;
  bool is_managed = false;
  bool is_freed = false;     // as the host sees it: work that is in a stream already may still use it
  bool is_reachable = true;  // as work sees it when it runs
  unsigned flags = 0;
  std::unique_ptr<Charge> charge;
  CUgraph owning_graph = nullptr;
  CUmemLocation preferred = {};    // until advice says otherwise
  std::vector<PageAdvice> advice;  // empty until some is given

  // Takes pages of its own, unless it is given a start.
  Allocation(Context* context, Origin origin, CUdevice place, size_t size, CUdeviceptr start = 0);
  ~Allocation() override;
  CUdeviceptr end() const { return start + size; }
  virtual std::pair<CUdeviceptr, size_t> address_range() const { return {start, size}; }
  virtual CUmemoryPool pool_handle() const { return nullptr; }
  virtual CUmemAllocationHandleType handle_types() const { return CU_MEM_HANDLE_TYPE_NONE; }
  virtual CUmemAccess_flags access_of(const Context& user) const;
  // Frees it for the host at once, and for work when the stream gets here.
  void free_in(Stream& stream);
  void destroy() override;

 private:
  const bool owns_pages;
};

// Also finds an allocation that is freed, for as long as work may use it.
Allocation* allocation_at(CUdeviceptr address);
Allocation* live_allocation_at(CUdeviceptr address);
// Whether the address was the device's until lately, and so is certainly not pageable memory.
bool is_quarantined(CUdeviceptr address);
runtime::Allocation allocation_before(CUdeviceptr address);

// The allocations that a range covers: one, or several that are mapped side by side.
std::vector<std::shared_ptr<Allocation>> allocations_in(CUdeviceptr start, size_t size, CUresult otherwise);

}  // namespace cudakit::cpu
