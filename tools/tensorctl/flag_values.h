// Turns the words of flags into values. Each function throws Error (invalid_argument), naming the flag.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tensorctl/convert.h"
#include "tensorctl/diff.h"

namespace tensorctl::cli {

/// Also takes the names that frameworks use: "fp16", "float16", "bfloat16".
[[nodiscard]] DType parse_dtype(std::string_view flag, const std::string& word);
/// "2GB", "2 GiB", "500m" or plain bytes. Without an "i", units are powers of 1000.
[[nodiscard]] std::uint64_t parse_size(std::string_view flag, const std::string& word);
[[nodiscard]] Compression parse_compression(const std::string& word);
[[nodiscard]] LossKind parse_loss_kind(const std::string& word);
[[nodiscard]] DiffStatus parse_diff_status(const std::string& word);

}  // namespace tensorctl::cli
