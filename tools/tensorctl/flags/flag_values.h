// Turns the words of flags into values. Each function throws Error (invalid_argument), naming the flag.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/convert.h"
#include "tensorctl/diff.h"

namespace tensorctl::cli {

/// Without the spaces at its ends.
[[nodiscard]] std::string trimmed(const std::string& word);

[[nodiscard]] std::vector<std::string> split_list(const std::string& list, char separator);
/// Any word will do where there are no choices.
void require_choice(std::string_view flag, const std::string& word, const std::vector<std::string>& choices);
[[nodiscard]] double parse_number(std::string_view flag, const std::string& word);
[[nodiscard]] unsigned parse_count(std::string_view flag, const std::string& word);
/// Splits at the first "=" that has no backslash before it.
[[nodiscard]] Rename parse_rename(const std::string& word);
[[nodiscard]] Setting parse_setting(std::string_view flag, const std::string& word);
/// Also takes the names that frameworks use: "fp16", "float16", "bfloat16".
[[nodiscard]] DType parse_dtype(std::string_view flag, const std::string& word);
/// "2GB", "2 GiB", "500m" or plain bytes. Without an "i", units are powers of 1000.
[[nodiscard]] std::uint64_t parse_size(std::string_view flag, const std::string& word);
/// NAME=N sets that member of `limits`. N is a number, a size or "none".
void parse_limit(const std::string& word, Limits& limits);
[[nodiscard]] Compression parse_compression(const std::string& word);
[[nodiscard]] LossKind parse_loss_kind(const std::string& word);
[[nodiscard]] DiffStatus parse_diff_status(const std::string& word);

}  // namespace tensorctl::cli
