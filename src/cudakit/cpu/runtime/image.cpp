#include "image.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <set>

namespace cudakit::runtime {
namespace {

// Never destroyed, because kernels may still run while the process exits.
auto& programs = *new std::set<const Program*>;
auto& programs_mutex = *new std::mutex;

bool is_gpu_code(const char* bytes) {
  if (!strncmp(bytes, ELFMAG, SELFMAG))
    return reinterpret_cast<const Elf64_Ehdr*>(bytes)->e_machine == EM_CUDA;
  for (const char* magic : {"\x50\xed\x55\xba", "\xb1\x43\x62\x46", "\xed\x43\x4e\x7f"})  // fatbins, LTO IR
    if (!strncmp(bytes, magic, 4)) return true;
  return strstr(bytes, ".version") && strstr(bytes, ".target");
}

// The dynamic loader returns an earlier library if the name is the same, and descriptors are
// reused. So each load spells its path differently, with a serial number in "/" and "/.".
std::string unique_path(int descriptor) {
  static std::atomic<uint64_t> loads;
  std::string path = "/proc/self/fd";
  for (uint64_t serial = ++loads; serial; serial /= 2) path += serial % 2 ? "/." : "/";
  return path + "/" + std::to_string(descriptor);
}

// The compile step makes an image's words add up to zero. The loader would crash on a damaged one.
bool is_intact(const void* bytes, size_t size) {
  uint64_t sum = 0, word;
  for (size_t at = 0; at + 8 <= size; at += 8, sum += word)
    memcpy(&word, static_cast<const char*>(bytes) + at, 8);
  return sum == 0;
}

void* open_library(const Elf64_Ehdr& header, std::string& error) {
  ssize_t size = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
  int descriptor = memfd_create("cudakit-image", MFD_CLOEXEC);
  void* library = nullptr;
  // The write comes first because it fails, where a read would crash, if the bytes end early.
  if (descriptor < 0) error = strerror(errno);
  else if (write(descriptor, &header, size) != size || !is_intact(&header, size))
    error = "it is cut short or damaged, or cudakit did not build it";
  else if (!(library = dlopen(unique_path(descriptor).c_str(), RTLD_NOW | RTLD_LOCAL))) error = dlerror();
  if (descriptor >= 0) close(descriptor);
  return library;
}

void read_tables(Program& program, const Elf64_Ehdr& header) {
  link_map* map;
  dlinfo(program.library, RTLD_DI_LINKMAP, &map);
  program.start = program.end = map->l_addr;
  auto* segments = reinterpret_cast<const Elf64_Phdr*>(program.start + header.e_phoff);
  for (auto* segment = segments; segment != segments + header.e_phnum; ++segment) {
    if (segment->p_type != PT_LOAD) continue;
    program.end = program.start + segment->p_vaddr + segment->p_memsz;
    if (segment->p_flags & PF_X) program.code_end = program.end;
  }

  const ImageTable& table = *program.table;
  program.checks = table.checks;
  if (table.format == 2 && table.checks) program.checks = bounds | alignment | barriers | shared_races;
  program.is_in_lockstep = table.format == 2 || table.is_in_lockstep;
  for (const KernelRow& row : table.kernels) {
    const Entry& entry = *row.entry;
    Kernel kernel{row.symbol, row.name, {}, 0, row.shared_bytes, unsigned(entry.max_threads), &program,
                  program.kernels.size(), bool(program.checks & uninitialized)};
    for (size_t i = 0; i < entry.parameter_count; ++i) {
      kernel.parameters.push_back({entry.offsets[i], entry.sizes[i]});
      kernel.parameter_bytes = entry.offsets[i] + entry.sizes[i];
    }
    program.kernels.push_back(std::move(kernel));
  }
  for (const VariableRow& row : table.variables)
    program.variables.push_back({row.symbol, reinterpret_cast<void*>(row.address), row.size});
  program.lines.assign(table.lines.begin(), table.lines.end());
  std::stable_sort(program.lines.begin(), program.lines.end(),
                   [](const LineRow& a, const LineRow& b) { return a.address < b.address; });
}

}  // namespace

std::shared_ptr<const Image> load(const void* bytes, Outcome& failure) {
  if (is_gpu_code(static_cast<const char*>(bytes))) {
    failure = {not_supported, "the CPU device lacks GPU binaries and PTX: it runs C++ source that Program "
                              "compiled to \"cubin\" while CUDAKIT_DEVICE=cpu was set"};
    return nullptr;
  }
  auto program = std::make_shared<Program>();
  auto& header = *static_cast<const Elf64_Ehdr*>(bytes);
  std::string error = "it is not an ELF file";
  if (!strncmp(static_cast<const char*>(bytes), ELFMAG, SELFMAG))
    program->library = open_library(header, error);
  if (program->library) {
    program->table = static_cast<const ImageTable*>(dlsym(program->library, "cudakit_image"));
    error = program->table ? "another release of cudakit built it, so compile it again"
                           : "cudakit did not build it";
  }
  if (!program->table || program->table->format < oldest_image_format ||
      program->table->format > image_format) {
    failure = {invalid_image, "the CPU device cannot load this image: " + error};
    return nullptr;
  }
  read_tables(*program, header);
  std::lock_guard lock(programs_mutex);
  programs.insert(program.get());
  return program;
}

Program::~Program() {
  {
    std::lock_guard lock(programs_mutex);
    programs.erase(this);
  }
  if (library) dlclose(library);
}

Site Program::site_of(uintptr_t code) const {
  auto after = std::upper_bound(lines.begin(), lines.end(), code,
                                [](uintptr_t address, const LineRow& row) { return address < row.address; });
  return after == lines.begin() || code >= end ? Site{} : after[-1].site;
}

Allocation variable_at(uintptr_t address) {
  std::lock_guard lock(programs_mutex);
  for (const Program* program : programs)
    for (const VariableRow& row : program->table->variables)
      if (address - row.address < row.size) return {row.address, row.size};
  return {};
}

}  // namespace cudakit::runtime
