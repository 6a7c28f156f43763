// Libraries and kernels, which belong to no context, and their per-context copies: modules and functions.
#pragma once

#include <elf.h>

#include "allocation.h"

struct Library;
struct Module;
using Image = std::shared_ptr<const runtime::Image>;
using FunctionAttributes = std::map<CUfunction_attribute, int>;  // those that have been set

int get_attribute(const runtime::Kernel& code, const FunctionAttributes& changed, CUfunction_attribute name) {
  REQUIRE(0 <= name && name <= CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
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

int checked_attribute(const runtime::Kernel& code, CUfunction_attribute name, int value) {
  int lowest = 0, highest = INT32_MAX;
  if (name == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    highest = runtime::max_shared_bytes - code.static_shared_bytes;
  } else if (name == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
    lowest = CU_SHAREDMEM_CARVEOUT_DEFAULT;
    highest = CU_SHAREDMEM_CARVEOUT_MAX_SHARED;
  } else {
    REQUIRE(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH <= name &&
                name <= CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
            "the function attribute %d cannot be set", name);
  }
  REQUIRE(lowest <= value && value <= highest, "%d is not from %d to %d", value, lowest, highest);
  return value;
}

struct Kernel : Handled<CUkernel> {
  static constexpr const char* noun = "kernel";

  Library& library;
  const runtime::Kernel& code;
  std::map<CUdevice, FunctionAttributes> attributes;

  Kernel(Library& library, const runtime::Kernel& code) : library(library), code(code) {}
};

struct Function : Handled<CUfunction> {
  static constexpr const char* noun = "function";

  Module& module;
  Kernel& kernel;
  const runtime::Kernel& code;
  FunctionAttributes attributes;  // they override the kernel's

  Function(Context* context, Module& module, Kernel& kernel, const runtime::Kernel& code)
      : Handled(context), module(module), kernel(kernel), code(code) {}

  int attribute(CUfunction_attribute name) const {
    return get_attribute(code, attributes.count(name) ? attributes : kernel.attributes[context->device],
                         name);
  }
  size_t max_dynamic_shared_bytes() const {
    return attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  }
};

struct Module : Handled<CUmodule> {
  static constexpr const char* noun = "module";

  const Image image;
  std::deque<Function> kernels;
  std::map<std::string, std::shared_ptr<Allocation>> variables;
  std::shared_ptr<Library> own_library;  // if it was loaded as a module

  Module(Context* context, Image loaded, std::deque<Kernel>& originals) : Handled(context), image(loaded) {
    for (auto& code : image->kernels) kernels.emplace_back(context, *this, originals[code.index], code);
    for (auto& [symbol, address, size] : image->variables)
      variables[symbol] = std::make_shared<Allocation>(context, Allocation::variable, context->device, size,
                                                       CUdeviceptr(address));
  }
};

Image load_image(const void* bytes) {
  REQUIRE(bytes, "the image is null");
  runtime::Outcome failure;
  if (Image image = runtime::load(bytes, failure)) return image;
  throw Failure{CUresult(failure.status), failure.message};
}

// The table of sections comes last.
size_t elf_size(const void* bytes) {
  Elf64_Ehdr header;
  std::memcpy(&header, bytes, sizeof header);
  return header.e_shoff + header.e_shnum * header.e_shentsize;
}

std::string read_image(const char* path) {
  std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(&at(path), "rbe"), std::fclose);
  REQUIRE_ELSE(file, FILE_NOT_FOUND, "%s cannot be opened", path);
  std::string bytes;
  char piece[1 << 16];
  while (size_t size = std::fread(piece, 1, sizeof piece, file.get())) bytes.append(piece, size);
  REQUIRE_ELSE(bytes.size() >= sizeof(Elf64_Ehdr), INVALID_IMAGE, "%s is too short for an image", path);
  REQUIRE_ELSE(bytes.compare(0, SELFMAG, ELFMAG) || elf_size(bytes.data()) <= bytes.size(), INVALID_IMAGE,
               "%s has been cut short", path);
  return bytes;
}

struct Library : Handled<CUlibrary> {
  static constexpr const char* noun = "library";

  const Image image;
  const std::string bytes;  // to load again, so that each context has its own variables
  std::deque<Kernel> kernels;
  std::map<uintptr_t, std::shared_ptr<Module>> modules;  // by the context's ID, which a reset changes

  explicit Library(const void* given)
      : image(load_image(given)), bytes(static_cast<const char*>(given), elf_size(given)) {
    for (const runtime::Kernel& code : image->kernels) kernels.emplace_back(*this, code);
  }

  Module& module_in(Context& context) {
    if (modules.count(context.life)) return *modules[context.life];
    Image own = modules.empty() ? image : load_image(bytes.data());
    return *(modules[context.life] = std::make_shared<Module>(&context, own, kernels));
  }
};

// The handle may be a kernel's, which then gives its function in the context, or else the current one.
Function& function_of(CUfunction handle, CUcontext context = nullptr) {
  Kernel* kernel = find<Kernel>(CUkernel(handle));
  if (!kernel) return get<Function>(handle);
  return kernel->library.module_in(resolve<Context>(context)).kernels[kernel->code.index];
}

// The remaining arguments are options for the PTX compiler, which the CPU device ignores.
ENTRY(cuLibraryLoadData, CUlibrary& library, const void* bytes) { library = create<Library>(bytes).handle(); }

ENTRY(cuLibraryLoadFromFile, CUlibrary& library, const char* path) {
  cuLibraryLoadData_body(library, read_image(path).c_str());
}

ENTRY(cuLibraryUnload, Library& library) {
  auto held = share(library);
  forbid_unsafe_call();
  destroy<Library>(library.handle());
  // Work in flight may use its variables.
  for (auto [id, module] : std::map(library.modules)) module->context->wait_until_idle();
}

ENTRY(cuModuleLoadData, CUmodule& handle, const void* bytes) {
  Context& context = current_context();
  auto library = std::make_shared<Library>(bytes);
  Module& module = create<Module>(&context, library->image, library->kernels);
  module.own_library = library;
  handle = module.handle();
}
OFFER(cuModuleLoadDataEx, cuModuleLoadData_body)

ENTRY(cuModuleLoad, CUmodule& module, const char* path) {
  cuModuleLoadData_body(module, read_image(path).c_str());
}

ENTRY(cuModuleUnload, Module& module) {
  auto held = share(module);
  REQUIRE_ELSE(module.claimed_as, NOT_PERMITTED, "the module belongs to a library");
  forbid_unsafe_call();
  module.destroy();
  module.context->wait_until_idle();
}

ENTRY(cuModuleGetGlobal, CUdeviceptr* address, size_t* size, Module& module, const char* symbol) {
  auto found = module.variables.find(&at(symbol));
  REQUIRE_ELSE(found != module.variables.end(), NOT_FOUND, "the image has no variable %s", symbol);
  set_if_asked(address, found->second->start);
  set_if_asked(size, found->second->size);
}

ENTRY(cuLibraryGetGlobal, CUdeviceptr* address, size_t* size, Library& library, const char* symbol) {
  cuModuleGetGlobal_body(address, size, library.module_in(current_context()), symbol);
}
OFFER(cuLibraryGetManaged, cuLibraryGetGlobal_body)

ENTRY(cuLibraryGetModule, CUmodule& module, Library& library, Context& current) {
  module = library.module_in(current).handle();
}

ENTRY(cuModuleGetLoadingMode, CUmoduleLoadingMode& mode) { mode = CU_MODULE_LAZY_LOADING; }
ENTRY(cuFuncGetModule, CUmodule& module, Function& function) { module = function.module.handle(); }
ENTRY(cuKernelGetLibrary, CUlibrary& library, Kernel& kernel) { library = kernel.library.handle(); }

ENTRY(cuKernelGetFunction, CUfunction& function, Kernel& kernel, Context& current) {
  function = kernel.library.module_in(current).kernels[kernel.code.index].handle();
}

// The queries that libraries and kernels have in common with modules and functions.
template <class Owner, class Member>
struct Queries {
  static void count(unsigned& count, Owner& owner) { count = owner.kernels.size(); }
  static void name(const char*& name, Member& member) { name = member.code.symbol.c_str(); }
  static void parameter_count(Member& member, size_t& count) { count = member.code.parameters.size(); }

  static void find(typename Member::Handle& handle, Owner& owner, const char* symbol) {
    auto is_named = [&](Member& member) { return member.code.symbol == &at(symbol); };
    auto found = std::find_if(owner.kernels.begin(), owner.kernels.end(), is_named);
    REQUIRE_ELSE(found != owner.kernels.end(), NOT_FOUND, "the image has no kernel %s", symbol);
    handle = found->handle();
  }

  static void list(typename Member::Handle* handles, size_t room, Owner& owner) {
    for (size_t i = 0; i < room && i < owner.kernels.size(); i++)
      (&at(handles))[i] = owner.kernels[i].handle();
  }

  static void parameter(Member& member, size_t index, size_t* offset, size_t* size) {
    if (std::is_same_v<Member, Kernel>) current_context();  // NVIDIA's driver needs a context for this.
    auto& parameters = member.code.parameters;
    REQUIRE(index < parameters.size(), "%s has %zu parameters", member.code.name.c_str(), parameters.size());
    set_if_asked(offset, parameters[index].offset);
    set_if_asked(size, parameters[index].size);
  }
};

#define QUERIES(Owner, Member, prefix)                                  \
  OFFER(cu##Owner##Get##Member, Queries<Owner, Member>::find)           \
  OFFER(cu##Owner##Get##Member##Count, Queries<Owner, Member>::count)   \
  OFFER(cu##Owner##Enumerate##Member##s, Queries<Owner, Member>::list)  \
  OFFER(prefix##GetName, Queries<Owner, Member>::name)                  \
  OFFER(prefix##GetParamCount, Queries<Owner, Member>::parameter_count) \
  OFFER(prefix##GetParamInfo, Queries<Owner, Member>::parameter)
QUERIES(Library, Kernel, cuKernel)
QUERIES(Module, Function, cuFunc)

ENTRY(cuKernelGetAttribute, int& value, CUfunction_attribute name, Kernel& kernel, Device device) {
  value = get_attribute(kernel.code, kernel.attributes[device], name);
}

ENTRY(cuKernelSetAttribute, CUfunction_attribute name, int value, Kernel& kernel, Device device) {
  kernel.attributes[device][name] = checked_attribute(kernel.code, name, value);
}

ENTRY(cuFuncGetAttribute, int& value, CUfunction_attribute name, Function& function) {
  value = function.attribute(name);
}

ENTRY(cuFuncSetAttribute, Function& function, CUfunction_attribute name, int value) {
  function.attributes[name] = checked_attribute(function.code, name, value);
}

// These are only checked.
ENTRY(cuKernelSetCacheConfig, Kernel&, Flags<CU_FUNC_CACHE_PREFER_EQUAL>, Device) {}
ENTRY(cuFuncSetCacheConfig, Function&, Flags<CU_FUNC_CACHE_PREFER_EQUAL>) {}
