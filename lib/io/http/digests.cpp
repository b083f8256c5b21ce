// libmd does the small jobs. Whole files go through libcrypto where there is one, since it uses the CPU's instructions.
#include "io/http/digests.h"

#include <dlfcn.h>
#include <libdeflate.h>
#include <md5.h>
#include <sha1.h>
#include <sha2.h>

#include <random>

#include "core/checked.h"
#include "core/fail.h"

namespace tensorctl::http {
namespace {

const std::uint8_t* octets(Bytes bytes) { return reinterpret_cast<const std::uint8_t*>(bytes.data()); }
std::uint8_t* octets_of(std::string& raw) { return reinterpret_cast<std::uint8_t*>(raw.data()); }

/// The part of OpenSSL's EVP interface that has been the same since 1.1.
struct Crypto {
  void* (*new_context)() = nullptr;
  void (*free_context)(void*) = nullptr;
  const void* (*sha256)() = nullptr;
  int (*start)(void*, const void*, void*) = nullptr;
  int (*update)(void*, const void*, std::size_t) = nullptr;
  int (*finish)(void*, unsigned char*, unsigned*) = nullptr;
};

const Crypto* find_crypto() {
  static const std::optional<Crypto> crypto = []() -> std::optional<Crypto> {
    void* library = ::dlopen("libcrypto.so.3", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) library = ::dlopen("libcrypto.so.1.1", RTLD_NOW | RTLD_LOCAL);
    const auto bind = [&]<class Function>(Function& function, const char* name) {
      function = reinterpret_cast<Function>(::dlsym(library, name));
      return function != nullptr;
    };
    Crypto found;
    const bool is_whole = library != nullptr && bind(found.new_context, "EVP_MD_CTX_new") &&
                          bind(found.free_context, "EVP_MD_CTX_free") && bind(found.sha256, "EVP_sha256") &&
                          bind(found.start, "EVP_DigestInit_ex") && bind(found.update, "EVP_DigestUpdate") &&
                          bind(found.finish, "EVP_DigestFinal_ex");
    return is_whole ? std::optional(found) : std::nullopt;
  }();
  return crypto ? &*crypto : nullptr;
}

}  // namespace

std::string sha1(std::string_view message) {
  SHA1_CTX context;
  SHA1Init(&context);
  if (!message.empty()) SHA1Update(&context, octets(as_bytes(message)), message.size());
  std::string raw(SHA1_DIGEST_LENGTH, '\0');
  SHA1Final(octets_of(raw), &context);
  return raw;
}

std::string sha256(std::string_view message) {
  SHA2_CTX context;
  SHA256Init(&context);
  if (!message.empty()) SHA256Update(&context, octets(as_bytes(message)), message.size());
  std::string raw(SHA256_DIGEST_LENGTH, '\0');
  SHA256Final(octets_of(raw), &context);
  return raw;
}

// RFC 2104.
std::string hmac_sha256(std::string_view key, std::string_view message) {
  const auto padded_key = [&](char pad) {
    std::string block = key.size() > SHA256_BLOCK_LENGTH ? sha256(key) : std::string(key);
    block.resize(SHA256_BLOCK_LENGTH);
    for (char& byte : block) byte = static_cast<char>(byte ^ pad);
    return block;
  };
  return sha256(padded_key(0x5c) + sha256(padded_key(0x36).append(message)));
}

std::string md5(Bytes bytes) {
  MD5_CTX context;
  MD5Init(&context);
  if (!bytes.empty()) MD5Update(&context, octets(bytes), bytes.size());
  std::string raw(MD5_DIGEST_LENGTH, '\0');
  MD5Final(octets_of(raw), &context);
  return raw;
}

std::string crc32_bytes(Bytes bytes) {
  std::string raw;
  append_little_endian(raw, __builtin_bswap32(libdeflate_crc32(0, bytes.data(), bytes.size())));
  return raw;
}

std::string hex(std::string_view raw) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string spelled;
  for (const char character : raw) {
    const auto byte = static_cast<unsigned char>(character);
    spelled += {digits[byte / 16], digits[byte % 16]};
  }
  return spelled;
}

std::string base64(std::string_view raw) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string spelled;
  for (std::size_t at = 0; at < raw.size(); at += 3) {
    const std::string_view group = raw.substr(at, 3);
    std::uint32_t bits = 0;
    for (std::size_t index = 0; index < 3; ++index)
      bits = bits << 8U | (index < group.size() ? static_cast<unsigned char>(group[index]) : 0U);
    for (std::size_t index = 0; index < 4; ++index)
      spelled += index <= group.size() ? digits[bits >> (18 - 6 * index) & 63U] : '=';
  }
  return spelled;
}

bool is_hex(std::string_view digits, std::size_t count) {
  return digits.size() == count && digits.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string random_name() {
  std::random_device source;
  return text("{:08x}{:08x}{:08x}{:08x}", source(), source(), source(), source());
}

struct FileHasher::State {
  const Crypto* crypto = nullptr;
  std::shared_ptr<void> fast;
  SHA2_CTX sha2{};
  SHA1_CTX sha1{};
};

FileHasher::FileHasher(std::string expected, std::uint64_t file_size)
    : expected_(std::move(expected)), state_(std::make_unique<State>()) {
  if (expected_.size() == sha1_digits) {
    SHA1Init(&state_->sha1);
    add(as_bytes(text("blob {}", file_size) + '\0'));
    return;
  }
  SHA256Init(&state_->sha2);
  const Crypto* crypto = state_->crypto = find_crypto();
  if (crypto == nullptr) return;
  const std::shared_ptr<void> context(crypto->new_context(), crypto->free_context);
  if (context && crypto->start(context.get(), crypto->sha256(), nullptr) == 1) state_->fast = context;
}

FileHasher::~FileHasher() = default;

void FileHasher::add(Bytes bytes) {
  if (bytes.empty()) return;
  if (expected_.size() == sha1_digits) {
    SHA1Update(&state_->sha1, octets(bytes), bytes.size());
  } else if (state_->fast) {
    state_->crypto->update(state_->fast.get(), bytes.data(), bytes.size());
  } else {
    SHA256Update(&state_->sha2, octets(bytes), bytes.size());
  }
}

const std::string& FileHasher::digest() {
  if (!found_.empty()) return found_;
  std::string raw(expected_.size() == sha1_digits ? SHA1_DIGEST_LENGTH : SHA256_DIGEST_LENGTH, '\0');
  if (expected_.size() == sha1_digits) {
    SHA1Final(octets_of(raw), &state_->sha1);
  } else if (state_->fast) {
    state_->crypto->finish(state_->fast.get(), octets_of(raw), nullptr);
  } else {
    SHA256Final(octets_of(raw), &state_->sha2);
  }
  return found_ = hex(raw);
}

void FileHasher::require_match() {
  if (digest() == expected_) return;
  fail(ErrorCode::corrupt, "its {} is {}, but the hub lists {}",
       expected_.size() == sha1_digits ? "git hash" : "SHA-256", digest(), expected_);
}

}  // namespace tensorctl::http
