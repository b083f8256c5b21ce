// The hashes and encodings that servers speak.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "tensorctl/storage.h"

namespace tensorctl::http {

// These return raw bytes.
[[nodiscard]] std::string sha1(std::string_view message);
[[nodiscard]] std::string sha256(std::string_view message);
[[nodiscard]] std::string hmac_sha256(std::string_view key, std::string_view message);
[[nodiscard]] std::string md5(Bytes bytes);
/// Big-endian.
[[nodiscard]] std::string crc32_bytes(Bytes bytes);

[[nodiscard]] std::string hex(std::string_view raw);
[[nodiscard]] std::string base64(std::string_view raw);
[[nodiscard]] bool is_hex(std::string_view digits, std::size_t count);
/// 32 hexadecimal digits that no other call gives.
[[nodiscard]] std::string random_name();

inline constexpr std::size_t sha256_digits = 64;
inline constexpr std::size_t sha1_digits = 40;

/// Hashes a file as the hub does: with SHA-256, or as git hashes a blob. The length of the digest says which.
class FileHasher {
 public:
  FileHasher(std::string expected, std::uint64_t file_size);
  FileHasher(const FileHasher&) = delete;
  FileHasher& operator=(const FileHasher&) = delete;
  ~FileHasher();

  void add(Bytes bytes);
  /// Of all that was added. Nothing may be added after this.
  [[nodiscard]] const std::string& digest();
  /// Throws Error (corrupt) unless that is the expected one.
  void require_match();

 private:
  struct State;

  std::string expected_;
  std::string found_;
  std::unique_ptr<State> state_;
};

}  // namespace tensorctl::http
