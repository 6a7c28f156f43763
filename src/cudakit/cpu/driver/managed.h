// Advice, prefetch and discard for managed memory.
#pragma once

#include "allocation.h"

// The advice on the pages that a range touches.
struct Pages {
  PageAdvice *first, *last;

  Pages(CUdeviceptr address, size_t size) {
    Allocation* found = live_allocation_at(address);
    REQUIRE(found && found->is_managed && size && size <= found->end() - address,
            "the %zu bytes at %#llx are not managed memory", size, address);
    found->advice.resize(round_up(found->size, page_size) / page_size, {false, found->preferred, {}, 0});
    first = &found->advice[(address - found->start) / page_size];
    last = &found->advice[(address + size - 1 - found->start) / page_size];
  }
  PageAdvice* begin() const { return first; }
  PageAdvice* end() const { return last + 1; }

  // What holds for all of the pages.
  PageAdvice common() const {
    PageAdvice all = *first;
    auto keep_if_same = [](CUmemLocation& kept, CUmemLocation other) {
      if (kept.type != other.type || kept.id != other.id) kept = {};
    };
    for (PageAdvice& page : *this) {
      all.is_read_mostly &= page.is_read_mostly;
      all.accessed_by &= page.accessed_by;
      keep_if_same(all.preferred, page.preferred);
      keep_if_same(all.last_prefetch, page.last_prefetch);
    }
    return all;
  }
};

CUmemLocation resolved(CUmemLocation location) {
  CUdevice place = place_of(location);
  if (place != CU_DEVICE_CPU || location.type == CU_MEM_LOCATION_TYPE_HOST) return location_of(place);
  return {CU_MEM_LOCATION_TYPE_HOST_NUMA, {0}};
}

uint32_t bit_of(CUdevice place) { return 1u << (place + 1); }

void advise(PageAdvice& page, CUmem_advise advice, CUmemLocation location) {
  switch (advice) {
    case CU_MEM_ADVISE_SET_READ_MOSTLY: page.is_read_mostly = true; return;
    case CU_MEM_ADVISE_UNSET_READ_MOSTLY: page.is_read_mostly = false; return;
    case CU_MEM_ADVISE_SET_PREFERRED_LOCATION: page.preferred = resolved(location); return;
    case CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION: page.preferred = {}; return;
    case CU_MEM_ADVISE_SET_ACCESSED_BY:
    case CU_MEM_ADVISE_UNSET_ACCESSED_BY:
      REQUIRE(resolved(location).type != CU_MEM_LOCATION_TYPE_HOST_NUMA, "a NUMA node cannot be an accessor");
      page.accessed_by &= ~bit_of(place_of(location));
      if (advice == CU_MEM_ADVISE_SET_ACCESSED_BY) page.accessed_by |= bit_of(place_of(location));
      return;
    default: fail(CUDA_ERROR_INVALID_VALUE, "the advice %d is unknown", advice);
  }
}

int place_or_invalid(CUmemLocation location) {
  return location.type ? place_of(location) : CU_DEVICE_INVALID;
}

int id_or_invalid(CUmemLocation location) {
  return location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA ? location.id : place_or_invalid(location);
}

ENTRY(cuMemAdvise, CUdeviceptr address, size_t size, CUmem_advise advice, CUmemLocation location, Context&) {
  forbid_unsafe_call();
  REQUIRE(location.type != CU_MEM_LOCATION_TYPE_DEVICE || is_device(location.id), "there is no device %d",
          location.id);
  for (PageAdvice& page : Pages(address, size)) advise(page, advice, location);
}

ENTRY(cuMemPrefetchAsync, CUdeviceptr address, size_t size, CUmemLocation location, NoFlags, Stream& stream) {
  forbid_capture_of(stream);
  for (PageAdvice& page : Pages(address, size)) page.last_prefetch = resolved(location);
}

// Discarded memory may hold anything, its old contents included.
ENTRY(cuMemDiscardBatchAsync, CUdeviceptr* addresses, size_t* sizes, size_t count, NoFlags, Stream& stream) {
  REQUIRE(addresses && sizes && count && !stream.is_legacy(),
          "a batch needs ranges, and a stream other than the legacy default stream");
  forbid_capture_of(stream);
  for (size_t i = 0; i < count; i++) Pages{addresses[i], sizes[i]};
}

ENTRY(cuMemPrefetchBatchAsync, CUdeviceptr* addresses, size_t* sizes, size_t count, CUmemLocation* locations,
      size_t* first_ranges, size_t location_count, NoFlags flags, Stream& stream) {
  cuMemDiscardBatchAsync_body(addresses, sizes, count, flags, stream);  // which only checks
  REQUIRE(locations, "the locations are null");
  check_runs(first_ranges, location_count, count);
  for (size_t i = 0, run = 0; i < count; i++) {
    if (run + 1 < location_count && first_ranges[run + 1] == i) run++;
    cuMemPrefetchAsync_body(addresses[i], sizes[i], locations[run], flags, stream);
  }
}
OFFER(cuMemDiscardAndPrefetchBatchAsync, cuMemPrefetchBatchAsync_body)

ENTRY(cuMemRangeGetAttribute, void* value, size_t value_size, CUmem_range_attribute name, CUdeviceptr address,
      size_t size, Context&) {
  PageAdvice all = Pages(address, size).common();
  bool is_list = name == CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY;
  REQUIRE(value && (is_list ? value_size && value_size % 4 == 0 : value_size == 4),
          "the value's size is wrong");
  switch (name) {
    case CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY: return store<int>(value, all.is_read_mostly);
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION: return store(value, place_or_invalid(all.preferred));
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE: return store(value, all.preferred.type);
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID: return store(value, id_or_invalid(all.preferred));
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION:
      return store(value, place_or_invalid(all.last_prefetch));
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE: return store(value, all.last_prefetch.type);
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID:
      return store(value, id_or_invalid(all.last_prefetch));
    case CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY: {
      int *next = static_cast<int*>(value), *end = next + value_size / 4;
      for (CUdevice place = CU_DEVICE_CPU; place < device_count && next < end; place++)
        if (all.accessed_by & bit_of(place)) *next++ = place;
      return std::fill(next, end, CU_DEVICE_INVALID);
    }
    default: fail(CUDA_ERROR_INVALID_VALUE, "the range attribute %d is unknown", name);
  }
}

ENTRY(cuMemRangeGetAttributes, void** values, size_t* value_sizes, CUmem_range_attribute* names, size_t count,
      CUdeviceptr address, size_t size, Context& current) {
  REQUIRE(values && value_sizes && names && count, "there are no attributes to get");
  for (size_t i = 0; i < count; i++)
    cuMemRangeGetAttribute_body(values[i], value_sizes[i], names[i], address, size, current);
}

ENTRY(cuStreamAttachMemAsync, Stream& stream, CUdeviceptr address, size_t size,
      Flags<CU_MEM_ATTACH_GLOBAL | CU_MEM_ATTACH_HOST | CU_MEM_ATTACH_SINGLE>) {
  forbid_capture_of(stream);
  Pages{address, std::max<size_t>(size, 1)};
}
