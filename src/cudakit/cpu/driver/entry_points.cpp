// cuGetProcAddress: the one way to the driver's functions.
#include <cstring>
#include <map>
#include <string_view>

#include "call.h"

namespace cudakit::cpu {
namespace {

struct Variants {
  void *legacy, *per_thread;
};

std::map<std::string_view, Variants>& offered() {
  static auto& functions = immortal<std::map<std::string_view, Variants>>();
  return functions;
}

CUresult refuse(const char* name) {
  return enter(name, false, [](void*) { lack(current_call.name); }, nullptr);
}

struct Declaration {
  const char *name, *symbol;
  int first_version;
  CUresult (*refusal)();  // reads no argument, so it can stand in for any signature
};

#define DECLARE(name, symbol, first_version) {#name, symbol, first_version, [] { return refuse(#name); }},
const Declaration declarations[] = {CUDAKIT_DRIVER_FUNCTIONS(DECLARE)};
#undef DECLARE

void* address_of(const Declaration& declaration, bool uses_per_thread_stream) {
  // A later version that only tightens the checks shares the implementation of its symbol.
  static const std::map<std::string_view, std::string_view> shared = {
      {"cuGraphAddNode_v3", "cuGraphAddNode"},
      {"cuGraphNodeSetParams_v2", "cuGraphNodeSetParams"},
      {"cuGraphInstantiate", "cuGraphInstantiateWithFlags"}};
  auto alias = shared.find(declaration.name);
  auto found = offered().find(alias == shared.end() ? declaration.name : alias->second);
  if (found == offered().end()) return reinterpret_cast<void*>(declaration.refusal);
  return uses_per_thread_stream ? found->second.per_thread : found->second.legacy;
}

}  // namespace

bool offer(const char* name, void* legacy_variant, void* per_thread_variant) {
  return offered().insert({name, {legacy_variant, per_thread_variant}}).second;
}

EXPORTED CUresult cuGetProcAddress_v2(const char* symbol, void** address, int version, cuuint64_t flags,
                                      CUdriverProcAddressQueryResult* outcome) {
  if (!symbol || !address || version > driver_version()) return CUDA_ERROR_INVALID_VALUE;
  if (std::strstr(symbol, "GL") || std::strstr(symbol, "VDPAU")) {  // which driver.h does not declare
    *address = reinterpret_cast<void*>(+[] { return refuse("graphics interoperation"); });
    set_if_asked(outcome, CU_GET_PROC_ADDRESS_SUCCESS);
    return CUDA_SUCCESS;
  }
  const Declaration* newest = nullptr;
  auto if_none = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  for (const Declaration& declaration : declarations) {
    if (std::strcmp(declaration.symbol, symbol) || declaration.first_version > driver_version()) continue;
    if (declaration.first_version > version)
      if_none = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    else if (!newest || declaration.first_version > newest->first_version)
      newest = &declaration;
  }
  *address = newest ? address_of(*newest, flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) : nullptr;
  set_if_asked(outcome, newest ? CU_GET_PROC_ADDRESS_SUCCESS : if_none);
  return CUDA_SUCCESS;
}

static const bool finds_itself = offer("cuGetProcAddress", reinterpret_cast<void*>(cuGetProcAddress_v2),
                                       reinterpret_cast<void*>(cuGetProcAddress_v2));

}  // namespace cudakit::cpu
