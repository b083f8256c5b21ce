// Writes one file or several parts, and knows which tensors llama.cpp needs in f32.
#include "formats/gguf/gguf_writer.h"

#include <algorithm>

#include "core/checked.h"
#include "formats/gguf/gguf_metadata.h"
#include "formats/kit/file_names.h"
#include "formats/kit/flat_output.h"
#include "formats/kit/write_parts.h"
#include "formats/kit/write_shards.h"
#include "tensorctl/content.h"

namespace tensorctl::gguf {
namespace {

using Keys = std::vector<EncodedKey>;
using Tensors = std::span<const Tensor>;

std::uint32_t type_number(const Tensor& tensor) {
  for (const auto& [dtype, number] : tensor_types) {
    if (dtype == tensor.dtype) return number;
  }
  fail_dtype(tensor, "GGUF");
}

std::vector<Loss> check(const Checkpoint& checkpoint) {
  const bool keeps_to_ggml = checkpoint.residue != Residue{std::string(format_name), std::string(beyond_ggml)};
  for (const Tensor& tensor : checkpoint.tensors()) {
    type_number(tensor);
    if (const std::string_view objection = ggml_objection(tensor); keeps_to_ggml && !objection.empty()) {
      const Remedy remedy = objection.starts_with("a name") ? Remedy::rename : Remedy::exclude;
      in_tensor(tensor.name,
                [&] { fail(ErrorCode::unsupported, remedy, "ggml refuses a GGUF tensor with {}", objection); });
    }
  }
  std::vector<Loss> losses;
  check_flat_tensors(checkpoint, "GGUF", losses);
  const EncodedMetadata metadata = encode_metadata(checkpoint.metadata);
  if (keeps_to_ggml && !std::has_single_bit(metadata.alignment)) {
    fail(ErrorCode::unsupported, "{} is {}, and ggml needs a power of two", alignment_key, metadata.alignment);
  }
  if (metadata.loss) losses.push_back(*metadata.loss);
  return losses;
}

std::string start_of_header(const Keys& keys, std::uint64_t tensor_count) {
  std::string header(magic);
  append_little_endian(header, newest_version);
  append_little_endian(header, tensor_count);
  append_little_endian<std::uint64_t>(header, keys.size());
  for (const EncodedKey& key : keys) header += key.bytes;
  return header;
}

std::string encoded_info(const Tensor& tensor, std::uint64_t offset) {
  std::string info;
  append_string(info, tensor.name);
  append_little_endian(info, static_cast<std::uint32_t>(tensor.shape.size()));
  std::for_each(tensor.shape.rbegin(), tensor.shape.rend(),
                [&](std::int64_t size) { append_little_endian(info, size); });
  append_little_endian(info, type_number(tensor));
  append_little_endian(info, offset);
  return info;
}

std::uint64_t padded_size(const Tensor& tensor, std::uint64_t alignment) {
  return checked_add(tensor.byte_size(), gap_to_multiple(tensor.byte_size(), alignment));
}

void write_file(const Keys& keys, Tensors tensors, std::uint64_t alignment, Sink& sink, unsigned threads) {
  std::string header = start_of_header(keys, tensors.size());
  std::vector<StoragePart> parts(1);
  std::uint64_t data_bytes = 0;
  for (const Tensor& tensor : tensors) {
    header += encoded_info(tensor, data_bytes);
    parts.push_back({data_bytes, content_of(tensor), tensor.name});
    data_bytes = checked_add(data_bytes, padded_size(tensor, alignment));
  }
  const std::uint64_t data_start = header.size() + gap_to_multiple(header.size(), alignment);
  for (StoragePart& part : parts) part.offset += data_start;
  parts.front() = {0, borrow_storage(as_bytes(header)), ""};
  write_parts(parts, data_start + data_bytes, sink, threads);
}

/// Only the first part has the model's keys, but readers look for the alignment in each.
Keys keys_of_part(const EncodedMetadata& metadata, std::size_t number, std::size_t count, std::size_t tensor_count) {
  Keys keys;
  for (const EncodedKey& key : metadata.keys) {
    if (number == 0 ? !is_split_key(key.name) : key.name == alignment_key) keys.push_back(key);
  }
  keys.push_back(encode_key(part_number_key, ValueType::u16, number));
  keys.push_back(encode_key(part_count_key, ValueType::u16, count));
  keys.push_back(encode_key(tensor_count_key, ValueType::i32, tensor_count));
  return keys;
}

/// Fills each file up to `shard_bytes`, header included. A larger tensor gets a file to itself.
std::vector<Tensors> split_into_parts(Tensors tensors, const EncodedMetadata& metadata, std::uint64_t shard_bytes) {
  const auto fixed_bytes = [&](std::size_t number) {
    return start_of_header(keys_of_part(metadata, number, 0, 0), 0).size() + metadata.alignment;
  };
  std::vector<Tensors> parts;
  std::size_t first = 0;
  std::uint64_t used = fixed_bytes(0);
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const std::uint64_t needed =
        encoded_info(tensors[index], 0).size() + padded_size(tensors[index], metadata.alignment);
    if (index != first && used + needed > shard_bytes) {
      parts.push_back(tensors.subspan(first, index - first));
      first = index;
      used = fixed_bytes(1);
    }
    used += needed;
  }
  parts.push_back(tensors.subspan(first));
  return parts;
}

SaveReport write(const Checkpoint& checkpoint, const Output& output) {
  const EncodedMetadata metadata = encode_metadata(checkpoint.metadata);
  const Tensors tensors = checkpoint.tensors();
  const std::vector<Tensors> parts =
      output.shard_bytes ? split_into_parts(tensors, metadata, *output.shard_bytes) : std::vector{tensors};
  if (parts.size() == 1) {
    write_file(metadata.keys, tensors, metadata.alignment, output.transaction.create(output.path),
               output.options.threads);
    return {};
  }
  if (parts.size() > UINT16_MAX) {
    fail(ErrorCode::invalid_argument, Remedy::shard_size, "GGUF allows {} parts, not {}", UINT16_MAX, parts.size());
  }
  // The first part is the entry, and so is written last.
  const auto number_of = [&](std::size_t turn) { return (turn + 1) % parts.size(); };
  std::vector<Key> files;
  std::vector<std::vector<const Tensor*>> shards(parts.size());
  for (std::size_t turn = 0; turn < parts.size(); ++turn) {
    files.push_back(output.path.parent_path() / shard_name(output.path, number_of(turn) + 1, parts.size()));
    for (const Tensor& tensor : parts[number_of(turn)]) shards[turn].push_back(&tensor);
  }
  write_shards(files, shards, output, [&](std::size_t turn, Sink& sink, unsigned threads) {
    const std::size_t number = number_of(turn);
    write_file(keys_of_part(metadata, number, parts.size(), tensors.size()), parts[number], metadata.alignment, sink,
               threads);
  });
  return {};
}

/// The weights that llama.cpp's converter writes as f32 whatever type is asked for, by the last steps of their names.
constexpr auto f32_weights = std::to_array<std::string_view>({"ffn_gate_inp",
                                                              "ffn_gate_inp_shexp",
                                                              "position_embd",
                                                              "token_types",
                                                              "ssm_conv1d",
                                                              "ssm_conv1d_q",
                                                              "ssm_conv1d_k",
                                                              "ssm_conv1d_v",
                                                              "shortconv.conv",
                                                              "time_mix_first",
                                                              "time_mix_w1",
                                                              "time_mix_w2",
                                                              "time_mix_decay_w1",
                                                              "time_mix_decay_w2",
                                                              "time_mix_lerp_fused",
                                                              "norm1",
                                                              "norm2",
                                                              "altup_correct_coef",
                                                              "altup_predict_coef",
                                                              "indexer.proj"});

std::string_view why_not_cast(const Tensor& tensor, const Value& metadata) {
  if (tensor.dtype != DType::f32) return {};
  if (tensor.shape.size() <= 1) return "llama.cpp needs one-dimensional tensors in f32";
  // Names mean something to llama.cpp only in a model that it could load.
  if (metadata.find(architecture_key) == nullptr) return {};
  const std::size_t dot = std::min(tensor.name.rfind('.'), tensor.name.size());
  const std::string_view role = std::string_view(tensor.name).substr(dot);
  const std::string layer = "." + tensor.name.substr(0, dot);
  const auto is_named = [&](std::string_view name) { return layer.ends_with(text(".{}", name)); };
  // ggml drops leading dimensions of 1, so to it these are vectors too.
  const bool is_vector = tensor.element_count() == static_cast<std::uint64_t>(tensor.shape.back());
  const bool is_matrix = (role == ".weight" || role == ".lora_a" || role == ".lora_b") && !is_vector &&
                         !layer.ends_with("_norm") && std::none_of(f32_weights.begin(), f32_weights.end(), is_named);
  return is_matrix ? "" : "llama.cpp needs this kind of tensor in f32";
}

constexpr std::array<std::string_view, 1> extensions = {".gguf"};

}  // namespace

const OutputFormat output_format{.name = format_name,
                                 .extensions = extensions,
                                 .can_shard = true,
                                 .check = check,
                                 .write = write,
                                 .why_not_cast = why_not_cast};

}  // namespace tensorctl::gguf
