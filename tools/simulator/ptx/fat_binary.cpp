#include "ptx/fat_binary.h"

#include <lz4.h>
#include <zstd.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "machine/error.h"

namespace surefoot::simulator {
namespace {

struct Wrapper {
  uint32_t magic;
  uint32_t version;
  const char* image;
};

struct ImageHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t payload_bytes;
};

struct EntryHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t header_bytes;
  uint64_t payload_bytes;
  uint32_t compressed_bytes;
  uint32_t unused_at_20;
  uint32_t unused_at_24;
  uint32_t architecture;
  uint64_t unused_at_32;
  uint64_t flags;
  uint64_t unused_at_48;
  uint64_t uncompressed_bytes;
};
static_assert(offsetof(EntryHeader, uncompressed_bytes) == 56);

constexpr uint32_t kImageMagic = 0xBA55ED50;
constexpr uint16_t kPtxKind = 1;
constexpr uint16_t kCubinKind = 2;
constexpr uint32_t kModelledArchitecture = 90;
constexpr uint64_t kLz4Flag = 0x2000;
constexpr uint64_t kZstdFlag = 0x8000;

template <class T>
T read(const void* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

std::string unpack(const EntryHeader& entry, const char* payload) {
  if ((entry.flags & (kLz4Flag | kZstdFlag)) == 0) return {payload, entry.payload_bytes};
  std::string text(entry.uncompressed_bytes, '\0');
  const bool failed =
      (entry.flags & kZstdFlag) != 0
          ? ZSTD_isError(ZSTD_decompress(text.data(), text.size(), payload, entry.compressed_bytes))
          : LZ4_decompress_safe(payload, text.data(), static_cast<int>(entry.compressed_bytes),
                                static_cast<int>(text.size())) < 0;
  if (failed) throw Error(cudaErrorInvalidKernelImage, "the kernels cannot be decompressed");
  return text;
}

// Unpacks the entry of this kind with the newest architecture up to `newest`, if there is one.
std::string extract(const void* wrapper, uint16_t kind, uint32_t newest) {
  const char* image = read<Wrapper>(wrapper).image;
  const auto header = read<ImageHeader>(image);
  if (header.magic != kImageMagic) return {};

  EntryHeader best{};
  const char* best_payload = nullptr;
  const char* end = image + header.header_bytes + header.payload_bytes;
  for (const char* at = image + header.header_bytes; at < end;) {
    const auto entry = read<EntryHeader>(at);
    if (entry.kind == kind && entry.architecture > best.architecture &&
        entry.architecture <= newest) {
      best = entry;
      best_payload = at + entry.header_bytes;
    }
    at += entry.header_bytes + entry.payload_bytes;
  }
  return best_payload != nullptr ? unpack(best, best_payload) : std::string();
}

}  // namespace

std::string extract_ptx(const void* wrapper) {
  std::string text = extract(wrapper, kPtxKind, kNewestArchitecture);
  text.resize(std::strlen(text.c_str()));  // drops the padding
  return text;
}

std::string extract_cubin(const void* wrapper) {
  return extract(wrapper, kCubinKind, kModelledArchitecture);
}

}  // namespace surefoot::simulator
