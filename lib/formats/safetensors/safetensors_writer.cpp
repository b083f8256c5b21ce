// Writes one file, or shards with their index.
#include "formats/safetensors/safetensors_writer.h"

#include <algorithm>

#include "containers/json/json_events.h"
#include "core/checked.h"
#include "formats/kit/file_names.h"
#include "formats/kit/flat_output.h"
#include "formats/kit/text_metadata.h"
#include "formats/kit/write_shards.h"
#include "formats/safetensors/safetensors_dtypes.h"
#include "pipeline/scan.h"
#include "tensorctl/content.h"

namespace tensorctl::safetensors {
namespace {

constexpr std::string_view format_name = "safetensors";
// The safetensors library refuses a longer header.
constexpr std::uint64_t largest_header = 100'000'000;

using Tensors = std::vector<const Tensor*>;

std::string_view dtype_name(const Tensor& tensor) {
  for (const auto& [dtype, name] : dtype_names) {
    if (dtype == tensor.dtype) return name;
  }
  fail_dtype(tensor, format_name);
}

std::vector<Loss> check(const Checkpoint& checkpoint) {
  for (const Tensor& tensor : checkpoint.tensors()) {
    dtype_name(tensor);
    in_tensor(tensor.name, [&] {
      if (tensor.name == metadata_key || !is_utf8(tensor.name))
        fail(ErrorCode::unsupported, "safetensors cannot hold this name");
      if (tensor.element_count() % info(tensor.dtype).block_elements != 0) {
        fail(ErrorCode::unsupported, "safetensors needs {} values to fill whole bytes", to_string(tensor.dtype));
      }
    });
  }
  std::vector<Loss> losses;
  check_flat_tensors(checkpoint, format_name, losses);
  if (auto loss = text_metadata(checkpoint.metadata, format_name, TextRules::json).loss)
    losses.push_back(std::move(*loss));
  return losses;
}

/// The "__metadata__" member with a comma after it, or nothing.
std::string metadata_member(const Checkpoint& checkpoint, bool is_model_folder) {
  auto entries = text_metadata(checkpoint.metadata, format_name, TextRules::json).entries;
  const bool has_format =
      std::any_of(entries.begin(), entries.end(), [](const auto& entry) { return entry.first == "format"; });
  // transformers looks for this entry.
  if (!has_format && (is_model_folder || checkpoint.residue.format == "pytorch")) entries.emplace_back("format", "pt");
  if (entries.empty()) return {};
  std::string member = json_string(metadata_key) + ":{";
  for (const auto& [key, value] : entries) member += json_string(key) + ":" + json_string(value) + ",";
  member.back() = '}';
  return member + ",";
}

std::string header_member(const Tensor& tensor, std::uint64_t offset) {
  std::string shape = shape_text(tensor.shape);
  std::erase(shape, ' ');
  return text(R"({}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}},)", json_string(tensor.name), dtype_name(tensor),
              shape, offset, checked_add(offset, tensor.byte_size()));
}

void write_file(Tensors tensors, const std::string& metadata, Sink& sink, unsigned threads) {
  // The format allows no gaps, so only writing the widest dtypes first keeps every tensor aligned.
  const auto width = [](const Tensor* tensor) {
    return info(tensor->dtype).block_bytes / info(tensor->dtype).block_elements;
  };
  std::stable_sort(tensors.begin(), tensors.end(),
                   [&](const Tensor* left, const Tensor* right) { return width(left) > width(right); });

  std::string header = "{" + metadata;
  std::uint64_t data_bytes = 0;
  std::vector<ScanItem> items;
  for (const Tensor* tensor : tensors) {
    header += header_member(*tensor, data_bytes);
    data_bytes += tensor->byte_size();
    items.push_back({tensor->name, {content_of(*tensor)}});
  }
  if (header.back() == ',') header.pop_back();
  header += '}';
  header.append(gap_to_multiple(header.size(), 8), ' ');
  if (header.size() > largest_header) {
    fail(ErrorCode::unsupported, Remedy::shard_size, "the header would have {} bytes, and safetensors allows {}",
         header.size(), largest_header);
  }

  std::string length;
  append_little_endian<std::uint64_t>(length, header.size());
  sink.reserve(length.size() + header.size() + data_bytes);
  sink.write(as_bytes(length));
  sink.write(as_bytes(header));
  scan(items, {.threads = threads}, [&](const Piece& piece) { sink.write(piece.first); });
}

/// Fills each file up to `shard_bytes`, header included. A larger tensor gets a file to itself.
std::vector<Tensors> split_into_shards(const Checkpoint& checkpoint, std::uint64_t fixed_bytes,
                                       std::optional<std::uint64_t> shard_bytes) {
  std::vector<Tensors> shards(1);
  std::uint64_t used = fixed_bytes;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (shard_bytes) {
      const std::uint64_t needed =
          tensor.byte_size() + header_member(tensor, std::min(*shard_bytes, max_size / 2)).size();
      if (!shards.back().empty() && used + needed > *shard_bytes) {
        shards.emplace_back();
        used = fixed_bytes;
      }
      used += needed;
    }
    shards.back().push_back(&tensor);
  }
  return shards;
}

SaveReport write(const Checkpoint& checkpoint, const Output& output) {
  const std::string metadata = metadata_member(checkpoint, output.is_model_folder || output.shard_bytes);
  const std::vector<Tensors> shards = split_into_shards(checkpoint, metadata.size() + 16, output.shard_bytes);
  if (shards.size() == 1) {
    write_file(shards.front(), metadata, output.transaction.create(output.path), output.options.threads);
    return {};
  }

  std::vector<Key> files;
  std::string weight_map;
  std::uint64_t total_bytes = 0;
  for (std::size_t number = 1; number <= shards.size(); ++number) {
    const std::string name = shard_name(output.path, number, shards.size());
    if (!is_utf8(name)) fail(ErrorCode::invalid_argument, "an index cannot hold the file name {}", quote(name));
    files.push_back(output.path.parent_path() / name);
    for (const Tensor* tensor : shards[number - 1]) {
      weight_map += text("{}    {}: {}", weight_map.empty() ? "" : ",\n", json_string(tensor->name), json_string(name));
      total_bytes += tensor->byte_size();
    }
  }
  write_shards(files, shards, output, [&](std::size_t shard, Sink& sink, unsigned threads) {
    write_file(shards[shard], metadata, sink, threads);
  });
  const std::string index =
      text("{{\n  \"metadata\": {{\n    \"total_size\": {}\n  }},\n  \"weight_map\": {{\n{}\n  }}\n}}\n", total_bytes,
           weight_map);
  output.transaction.create(output.path.string().append(index_suffix)).write(as_bytes(index));
  return {};
}

constexpr std::array<std::string_view, 2> extensions = {".safetensors", ".sft"};

}  // namespace

const OutputFormat output_format{.name = format_name,
                                 .extensions = extensions,
                                 .can_shard = true,
                                 .is_default_for_folders = true,
                                 .check = check,
                                 .write = write};

}  // namespace tensorctl::safetensors
