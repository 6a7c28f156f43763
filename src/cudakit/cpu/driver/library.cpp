#include "library.h"

#include <elf.h>

#include <cstdio>
#include <cstring>
#include <utility>

#include "capture.h"

namespace cudakit::cpu {

struct Library;

struct Kernel : Handled<CUkernel> {
  static constexpr const char* noun = "kernel";

  Library& library;
  const runtime::Kernel& code;
  std::map<CUdevice, FunctionAttributes> attributes;

  Kernel(Library& library, const runtime::Kernel& code) : library(library), code(code) {}
};

struct Module : Handled<CUmodule> {
  static constexpr const char* noun = "module";

  const std::shared_ptr<const runtime::Image> image;
  std::deque<Function> functions;
  std::map<std::string, std::shared_ptr<Allocation>> variables;
  std::shared_ptr<Library> own_library;  // if it was loaded as a module

  Module(Context& context, Library& library);
};

struct Library : Handled<CUlibrary> {
  static constexpr const char* noun = "library";

  const std::shared_ptr<const runtime::Image> image;
  std::string bytes;  // to load again, so that each context has its own variables
  bool is_image_taken = false;
  std::deque<Kernel> kernels;
  std::map<Context*, std::shared_ptr<Module>> modules;

  explicit Library(const void* code);
  std::shared_ptr<const runtime::Image> image_for_module();

  Module& module_in(Context& context) {
    auto& module = modules[&context];
    if (!module) module = std::make_shared<Module>(context, *this);
    return *module;
  }
};

namespace {

std::shared_ptr<const runtime::Image> load_image(const void* code) {
  require(code, "the image is null");
  runtime::Outcome failure;
  auto image = runtime::load(code, failure);
  if (!image) throw Failure{CUresult(failure.status), failure.message};
  return image;
}

// The table of sections comes last.
size_t elf_size(const void* code) {
  Elf64_Ehdr header;
  std::memcpy(&header, code, sizeof header);
  return header.e_shoff + header.e_shnum * header.e_shentsize;
}

std::string read_image(const char* path) {
  std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(&at(path), "rbe"), std::fclose);
  require(bool(file), CUDA_ERROR_FILE_NOT_FOUND, "%s cannot be opened", path);
  std::string bytes;
  char piece[1 << 16];
  while (size_t size = std::fread(piece, 1, sizeof piece, file.get())) bytes.append(piece, size);
  require(bytes.size() >= sizeof(Elf64_Ehdr), CUDA_ERROR_INVALID_IMAGE, "%s is too short for an image", path);
  require(bytes.compare(0, SELFMAG, ELFMAG) || elf_size(bytes.data()) <= bytes.size(),
          CUDA_ERROR_INVALID_IMAGE, "%s has been cut short", path);
  return bytes;
}

// Finds a kernel or a function.
template <class T>
T& with_symbol(std::deque<T>& candidates, const char* symbol) {
  for (T& candidate : candidates)
    if (candidate.code.symbol == &at(symbol)) return candidate;
  fail(CUDA_ERROR_NOT_FOUND, "the image has no kernel %s", symbol);
}

template <class T, class Handle>
void list_handles(Handle* handles, size_t room, std::deque<T>& objects) {
  for (size_t i = 0; i < room && i < objects.size(); i++) (&at(handles))[i] = objects[i].handle();
}

void get_variable(CUdeviceptr* address, size_t* size, Module& module, const char* symbol) {
  auto found = module.variables.find(&at(symbol));
  require(found != module.variables.end(), CUDA_ERROR_NOT_FOUND, "the image has no variable %s", symbol);
  set_if_asked(address, found->second->start);
  set_if_asked(size, found->second->size);
}

void get_parameter(const runtime::Kernel& code, size_t index, size_t* offset, size_t* size) {
  require(index < code.parameters.size(), "%s has %zu parameters", code.symbol.c_str(),
          code.parameters.size());
  set_if_asked(offset, code.parameters[index].offset);
  set_if_asked(size, code.parameters[index].size);
}

int get_attribute(const runtime::Kernel& code, const FunctionAttributes& changed, CUfunction_attribute name) {
  require(0 <= name && name <= CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
          "the function attribute %d is unknown", name);
  if (changed.count(name)) return changed.at(name);
  switch (name) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return code.max_threads;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return code.static_shared_bytes;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return 32;  // the most that never limits occupancy
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return 90;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return std::max(0, default_shared_bytes - int(code.static_shared_bytes));
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return CU_SHAREDMEM_CARVEOUT_DEFAULT;
    default: return 0;
  }
}

void set_attribute(const runtime::Kernel& code, FunctionAttributes& changed, CUfunction_attribute name,
                   int value) {
  int lowest = 0, highest = INT32_MAX;
  if (name == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    highest = runtime::max_shared_bytes - code.static_shared_bytes;
  } else if (name == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
    lowest = CU_SHAREDMEM_CARVEOUT_DEFAULT;
    highest = CU_SHAREDMEM_CARVEOUT_MAX_SHARED;
  } else {
    require(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH <= name &&
                name <= CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
            "the function attribute %d cannot be set", name);
  }
  require(lowest <= value && value <= highest, "%d is not from %d to %d", value, lowest, highest);
  changed[name] = value;
}

void check_cache_config(CUfunc_cache config) { require_flags(config, CU_FUNC_CACHE_PREFER_EQUAL); }

}  // namespace

Library::Library(const void* code)
    : image(load_image(code)), bytes(static_cast<const char*>(code), elf_size(code)) {
  for (const runtime::Kernel& kernel : image->kernels) kernels.emplace_back(*this, kernel);
}

std::shared_ptr<const runtime::Image> Library::image_for_module() {
  return std::exchange(is_image_taken, true) ? load_image(bytes.data()) : image;
}

Module::Module(Context& context, Library& library) : Handled(&context), image(library.image_for_module()) {
  for (size_t i = 0; i < image->kernels.size(); i++)
    functions.emplace_back(*this, library.kernels[i], image->kernels[i]);
  for (const runtime::Variable& variable : image->variables)
    variables[variable.symbol] = std::make_shared<Allocation>(&context, Allocation::variable, context.device,
                                                              variable.size, CUdeviceptr(variable.address));
}

Function::Function(Module& module, Kernel& kernel, const runtime::Kernel& code)
    : Handled(module.context), module(module), kernel(kernel), code(code) {}

int Function::attribute(CUfunction_attribute name) const {
  return get_attribute(code, attributes.count(name) ? attributes : kernel.attributes[context->device], name);
}

Function& function_of(CUfunction handle, Context* context) {
  Kernel* kernel = find<Kernel>(handle);
  if (!kernel) return get<Function>(handle);
  Module& module = kernel->library.module_in(context ? *context : current_context());
  return module.functions[&kernel->code - kernel->library.image->kernels.data()];
}

std::shared_ptr<const runtime::Image> image_of(const Function& function) { return function.module.image; }
CUkernel kernel_of(const Function& function) { return function.kernel.handle(); }

// The options steer a compiler for PTX, which the CPU device has no use for.
ENTRY(cuLibraryLoadData, CUlibrary* library, const void* code, CUjit_option*, void**, unsigned,
      CUlibraryOption*, void**, unsigned) {
  at(library) = create<Library>(code).handle();
}

ENTRY(cuLibraryLoadFromFile, CUlibrary* library, const char* path, CUjit_option*, void**, unsigned,
      CUlibraryOption*, void**, unsigned) {
  at(library) = create<Library>(read_image(path).c_str()).handle();
}

ENTRY(cuLibraryUnload, CUlibrary handle) {
  auto library = share(get<Library>(handle));
  forbid_unsafe_call();
  destroy<Library>(handle);
  // Work in flight may use its variables.
  for (auto [context, module] : std::map(library->modules)) context->wait_until_idle();
}

ENTRY(cuLibraryGetKernel, CUkernel* kernel, CUlibrary library, const char* symbol) {
  at(kernel) = with_symbol(get<Library>(library).kernels, symbol).handle();
}

ENTRY(cuLibraryGetKernelCount, unsigned* count, CUlibrary library) {
  at(count) = get<Library>(library).kernels.size();
}

ENTRY(cuLibraryEnumerateKernels, CUkernel* kernels, unsigned room, CUlibrary library) {
  list_handles(kernels, room, get<Library>(library).kernels);
}

ENTRY(cuLibraryGetModule, CUmodule* module, CUlibrary library) {
  at(module) = get<Library>(library).module_in(current_context()).handle();
}

ENTRY(cuLibraryGetGlobal, CUdeviceptr* address, size_t* size, CUlibrary library, const char* symbol) {
  get_variable(address, size, get<Library>(library).module_in(current_context()), symbol);
}

ENTRY(cuLibraryGetManaged, CUdeviceptr* address, size_t* size, CUlibrary library, const char* symbol) {
  cuLibraryGetGlobal_body(address, size, library, symbol);
}

ENTRY(cuKernelGetLibrary, CUlibrary* library, CUkernel kernel) {
  at(library) = get<Kernel>(kernel).library.handle();
}
ENTRY(cuKernelGetName, const char** name, CUkernel kernel) {
  at(name) = get<Kernel>(kernel).code.symbol.c_str();
}
ENTRY(cuKernelGetParamCount, CUkernel kernel, size_t* count) {
  at(count) = get<Kernel>(kernel).code.parameters.size();
}

ENTRY(cuKernelGetFunction, CUfunction* function, CUkernel kernel) {
  at(function) = function_of(reinterpret_cast<CUfunction>(get<Kernel>(kernel).handle())).handle();
}

ENTRY(cuKernelGetParamInfo, CUkernel kernel, size_t index, size_t* offset, size_t* size) {
  current_context();
  get_parameter(get<Kernel>(kernel).code, index, offset, size);
}

ENTRY(cuKernelGetAttribute, int* value, CUfunction_attribute name, CUkernel handle, CUdevice device) {
  Kernel& kernel = get<Kernel>(handle);
  at(value) = get_attribute(kernel.code, kernel.attributes[checked_device(device)], name);
}

ENTRY(cuKernelSetAttribute, CUfunction_attribute name, int value, CUkernel handle, CUdevice device) {
  Kernel& kernel = get<Kernel>(handle);
  set_attribute(kernel.code, kernel.attributes[checked_device(device)], name, value);
}

ENTRY(cuKernelSetCacheConfig, CUkernel kernel, CUfunc_cache config, CUdevice device) {
  get<Kernel>(kernel);
  checked_device(device);
  check_cache_config(config);
}

ENTRY(cuModuleLoadData, CUmodule* handle, const void* code) {
  Context& context = current_context();
  auto library = std::make_shared<Library>(code);
  Module& module = create<Module>(context, *library);
  module.own_library = library;
  at(handle) = module.handle();
}

ENTRY(cuModuleLoadDataEx, CUmodule* module, const void* code, unsigned, CUjit_option*, void**) {
  cuModuleLoadData_body(module, code);
}

ENTRY(cuModuleLoad, CUmodule* module, const char* path) {
  cuModuleLoadData_body(module, read_image(path).c_str());
}
ENTRY(cuModuleGetLoadingMode, CUmoduleLoadingMode* mode) { at(mode) = CU_MODULE_LAZY_LOADING; }
ENTRY(cuModuleGetFunctionCount, unsigned* count, CUmodule module) {
  at(count) = get<Module>(module).functions.size();
}

ENTRY(cuModuleUnload, CUmodule handle) {
  auto module = share(get<Module>(handle));
  require(module->is_claimed(), CUDA_ERROR_NOT_PERMITTED, "the module belongs to a library");
  forbid_unsafe_call();
  module->destroy();
  module->context->wait_until_idle();
}

ENTRY(cuModuleGetFunction, CUfunction* function, CUmodule module, const char* symbol) {
  at(function) = with_symbol(get<Module>(module).functions, symbol).handle();
}

ENTRY(cuModuleEnumerateFunctions, CUfunction* functions, unsigned room, CUmodule module) {
  list_handles(functions, room, get<Module>(module).functions);
}

ENTRY(cuModuleGetGlobal, CUdeviceptr* address, size_t* size, CUmodule module, const char* symbol) {
  get_variable(address, size, get<Module>(module), symbol);
}

ENTRY(cuFuncGetModule, CUmodule* module, CUfunction function) {
  at(module) = get<Function>(function).module.handle();
}
ENTRY(cuFuncGetName, const char** name, CUfunction function) {
  at(name) = get<Function>(function).code.symbol.c_str();
}
ENTRY(cuFuncGetParamCount, CUfunction function, size_t* count) {
  at(count) = get<Function>(function).code.parameters.size();
}

ENTRY(cuFuncGetParamInfo, CUfunction function, size_t index, size_t* offset, size_t* size) {
  get_parameter(get<Function>(function).code, index, offset, size);
}

ENTRY(cuFuncGetAttribute, int* value, CUfunction_attribute name, CUfunction function) {
  at(value) = get<Function>(function).attribute(name);
}

ENTRY(cuFuncSetAttribute, CUfunction handle, CUfunction_attribute name, int value) {
  Function& function = get<Function>(handle);
  set_attribute(function.code, function.attributes, name, value);
}

ENTRY(cuFuncSetCacheConfig, CUfunction function, CUfunc_cache config) {
  get<Function>(function);
  check_cache_config(config);
}

}  // namespace cudakit::cpu
