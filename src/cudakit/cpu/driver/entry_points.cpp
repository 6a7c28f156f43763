// The driver's only translation unit. Each header defines one concept and its functions, on top of the
// headers that it includes. The driver functions are not exported, and are reached only through
// cuGetProcAddress.
#include "dot.h"
#include "managed.h"
#include "node_kinds.h"
#include "virtual_memory.h"

struct Wording {
  const char* name;
  std::string meaning;  // the name in plain words

  Wording(CUresult status, const char* name) : name(name) {
    meaning = status ? name + std::strlen("CUDA_ERROR_") : "no error";
    for (char& letter : meaning) letter = letter == '_' ? ' ' : std::tolower(letter);
  }
};

#define STATUS(name) {name, {name, #name}},
auto& wordings = *new std::map<CUresult, Wording>{
#include "statuses.inc"
};

CUresult get_error_name(CUresult status, const char** name) {
  set_if_asked(name, wordings.count(status) ? wordings.at(status).name : nullptr);
  return name && *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// Returns the detailed message of this thread's last failure if it had this status, so that callers need not
// know which driver they are using. The text is valid until the thread's next failure.
CUresult get_error_string(CUresult status, const char** text) {
  if (CUresult failure = get_error_name(status, text)) return failure;
  bool has_detail = status && status == last_failure.status;
  *text = (has_detail ? last_failure.message : wordings.at(status).meaning).c_str();
  return CUDA_SUCCESS;
}

CUresult get_version(int* version) {
  set_if_asked(version, driver_version);
  return version ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult refuse(const char* name) {
  return enter(name, false, [](void*) { lack(current_call.name); }, nullptr);
}

#define DECLARE(name, symbol, first_version) {#name, symbol, first_version, [] { return refuse(#name); }},
const struct Declaration {
  const char *name, *symbol;
  int first_version;
  CUresult (*refusal)();  // reads no argument, so it can stand in for any signature
} declarations[] = {CUDAKIT_DRIVER_FUNCTIONS(DECLARE)};

void* address_of(const Declaration& declaration, bool uses_per_thread_stream) {
  auto found = offered.find(declaration.name);
  if (found == offered.end()) return reinterpret_cast<void*>(declaration.refusal);
  return uses_per_thread_stream ? found->second.per_thread : found->second.legacy;
}

EXPORTED CUresult cuGetProcAddress_v2(const char* symbol, void** address, int version, cuuint64_t flags,
                                      CUdriverProcAddressQueryResult* outcome) {
  if (!symbol || !address || version > driver_version) return CUDA_ERROR_INVALID_VALUE;
  const Declaration* newest = nullptr;
  auto if_none = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  for (const Declaration& declaration : declarations) {
    if (std::strcmp(declaration.symbol, symbol) || declaration.first_version > driver_version) continue;
    if (declaration.first_version > version) if_none = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    else if (!newest || declaration.first_version > newest->first_version) newest = &declaration;
  }
  *address = newest ? address_of(*newest, flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) : nullptr;
  if (std::strstr(symbol, "GL") || std::strstr(symbol, "VDPAU"))  // which driver.h does not declare
    *address = reinterpret_cast<void*>(+[] { return refuse("graphics interoperation"); });
  set_if_asked(outcome, *address ? CU_GET_PROC_ADDRESS_SUCCESS : if_none);
  return CUDA_SUCCESS;
}

// These work before cuInit, after a fork and in a callback.
const bool are_offered = offer("cuGetErrorName", get_error_name, get_error_name) &&
                         offer("cuGetErrorString", get_error_string, get_error_string) &&
                         offer("cuDriverGetVersion", get_version, get_version) &&
                         offer("cuGetProcAddress", cuGetProcAddress_v2, cuGetProcAddress_v2);
