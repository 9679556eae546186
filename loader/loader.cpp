// libsurefoot.so, the file that users load. It needs nothing but libc, so it loads under any
// PyTorch, and brings in libsurefoot_core.so only under the version that was built for. Under
// another, the core would fail on some mangled symbol or, worse, run with shifted dispatch keys.

#include <dlfcn.h>

#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstring>

namespace {

constexpr const char* kCore = "libsurefoot_core.so";
constexpr const char* kRebuild =
    "Rebuild it against the PyTorch that you run: pip install --no-build-isolation "
    "--force-reinstall --no-deps --no-cache-dir <Surefoot's source folder, sdist or git URL>";

char refusal[2 * PATH_MAX];

template <class T>
T* symbol(void* library, const char* name) {
  return reinterpret_cast<T*>(dlsym(library, name));
}

// An exception cannot leave dlopen, but a pending Python error makes load_library raise.
template <class... Args>
void refuse(const char* format, Args... args) {
  std::snprintf(refusal, sizeof(refusal), format, args...);
  auto* holds_gil = symbol<int()>(RTLD_DEFAULT, "PyGILState_Check");
  auto* set_error = symbol<void(void*, const char*)>(RTLD_DEFAULT, "PyErr_SetString");
  auto* import_error = symbol<void*>(RTLD_DEFAULT, "PyExc_ImportError");
  if (holds_gil != nullptr && set_error != nullptr && import_error != nullptr && holds_gil() != 0) {
    set_error(*import_error, refusal);
  } else {
    std::fprintf(stderr, "%s\n", refusal);
  }
}

__attribute__((constructor)) void load_core() {
  void* torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (torch == nullptr) return refuse("%s", "Surefoot needs PyTorch to be loaded first.");

  char running[16] = "2.8 or older";
  if (auto* abi_version = symbol<uint64_t()>(torch, "aoti_torch_abi_version")) {
    const auto packed = static_cast<unsigned>(abi_version() >> 48);
    std::snprintf(running, sizeof(running), "%u.%u", packed >> 8, packed & 0xFF);
  }
  if (std::strcmp(running, SUREFOOT_TORCH_VERSION) != 0) {
    return refuse("This Surefoot was built for PyTorch %s, but PyTorch %s is running. %s",
                  SUREFOOT_TORCH_VERSION, running, kRebuild);
  }
  // A second copy would register everything again, which aborts the process.
  if (dlopen(kCore, RTLD_NOW | RTLD_NOLOAD) != nullptr) return;

  Dl_info self{};
  dladdr(refusal, &self);
  const char* slash = std::strrchr(self.dli_fname, '/');
  const int folder_length = slash == nullptr ? 0 : static_cast<int>(slash + 1 - self.dli_fname);
  char path[PATH_MAX];
  std::snprintf(path, sizeof(path), "%.*s%s", folder_length, self.dli_fname, kCore);
  if (dlopen(path, RTLD_NOW) == nullptr) {
    refuse("Surefoot does not fit this build of PyTorch (%s). %s", dlerror(), kRebuild);
  }
}

}  // namespace

// Why Surefoot is not loaded, or an empty string if it is.
extern "C" __attribute__((visibility("default"))) const char* surefoot_refusal() { return refusal; }
