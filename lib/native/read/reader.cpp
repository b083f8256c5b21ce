// Goes from the trailer to the manifest, and from that to lazy tensors.
#include "native/read/reader.h"

#include "codec/checksum.h"
#include "core/checked.h"
#include "core/storages.h"
#include "native/framing.h"
#include "native/read/base_reader.h"
#include "native/read/chunk_reader.h"
#include "native/read/manifest_decoder.h"
#include "native/read/manifest_values.h"

namespace tensorctl::native {
namespace {

constexpr std::size_t magic_field_size = 2 + magic.size();

std::uint32_t read_version(const Storage& file) {
  const std::string header = read_string(file, 0, header_size);
  const auto version = load_unaligned<std::uint32_t>(&as_bytes(header)[header_size - sizeof(std::uint32_t)]);
  if (header != encode_header(version)) fail(ErrorCode::corrupt, "the first {} bytes are damaged", header_size);
  return version;
}

Trailer read_trailer(const Storage& file) {
  const std::uint64_t start = file.size() - trailer_size;
  const std::string bytes = read_string(file, start, trailer_size);
  ByteReader reader(as_bytes(bytes).subspan(2), "the trailer");
  Trailer trailer;
  trailer.manifest_offset = reader.read<std::uint64_t>();
  trailer.manifest_size = reader.read<std::uint64_t>();
  trailer.checksum = reader.read<std::uint64_t>();
  const std::string prefix = field_prefix(FileField::manifest, trailer.manifest_size);
  const bool fits = bytes == encode_trailer(trailer) && trailer.manifest_offset <= start &&
                    trailer.manifest_size == start - trailer.manifest_offset &&
                    trailer.manifest_offset >= header_size + prefix.size();
  if (fits) file.will_read(trailer.manifest_offset - prefix.size(), prefix.size() + trailer.manifest_size);
  if (!fits || read_string(file, trailer.manifest_offset - prefix.size(), prefix.size()) != prefix) {
    fail(ErrorCode::corrupt,
         "the trailer does not lead to the manifest: it is damaged, or bytes were lost or added before it");
  }
  return trailer;
}

/// Empty for a native base, whose names are stored, and so are the same in every release.
std::function<Checkpoint()> first_release_opener(const OpenedBase& base, const BaseFinder& finder,
                                                 LoadOptions options) {
  if (base.problem || base.place.is_nowhere() || base.checkpoint.origin.format == format_name) return {};
  options.as_first_release = true;
  return [opener = finder.opener, place = base.place, options = std::move(options)] {
    return open_as_base(opener, place, options);
  };
}

std::unique_ptr<BaseSource> open_source(const Layout& layout, const BaseFinder& finder, const LoadOptions& options,
                                        Origin& origin) {
  if (options.base_supplier == nullptr) {
    const OpenedBase opened = open_base(layout.base, finder, options, origin);
    return std::make_unique<BaseReader>(opened, layout.streams, first_release_opener(opened, finder, options));
  }
  LoadOptions plain = options;
  plain.base_supplier = nullptr;
  return options.base_supplier->supply(
      layout.streams, [named = Layout{{}, layout.streams, {}, layout.base}, finder, plain = std::move(plain)] {
        Origin unused;
        return open_source(named, finder, plain, unused);
      });
}

}  // namespace

bool starts_as_native(Bytes head) {
  const std::string_view start = as_text(head).substr(0, magic_field_size);
  return !start.empty() && encode_header(format_version).starts_with(start);
}

bool ends_as_native(const Storage& file) {
  return file.size() >= header_size + trailer_size &&
         read_string(file, file.size() - magic.size(), magic.size()) == magic;
}

Checkpoint read_checkpoint(const StoragePtr& file, const std::string& label, const LoadOptions& options,
                           const BaseFinder& finder) {
  if (!ends_as_native(*file)) {
    fail(ErrorCode::corrupt, "the file ends after {} without its trailer (incomplete download or copy?)",
         count_text(file->size(), "byte"));
  }
  const std::uint32_t version = read_version(*file);
  const Trailer trailer = read_trailer(*file);
  check_limit(trailer.manifest_size, options.limits.max_index_bytes, "the size of the manifest", "max_index_bytes");
  Scratch scratch;
  const Bytes manifest = scratch.fetch(*file, trailer.manifest_offset, trailer.manifest_size);
  if (checksum(manifest, version) != trailer.checksum) {
    fail(ErrorCode::corrupt, "checksum mismatch in the manifest (damaged on disk or in transfer?)");
  }
  if (version != format_version) {
    fail(ErrorCode::unsupported, "the file has format version {}, which needs a newer tensorctl", version);
  }

  const ManifestParts parts = split_manifest(as_text(manifest), options.limits);
  const std::uint64_t data_end = trailer.manifest_offset - field_prefix(FileField::manifest, manifest.size()).size();
  Layout layout = decode_layout(parts, data_end, options.limits);
  Checkpoint checkpoint;
  std::unique_ptr<BaseSource> base =
      layout.base.empty() ? nullptr : open_source(layout, finder, options, checkpoint.origin);
  BaseSource* const source = base.get();
  const auto chunks =
      std::make_shared<const ChunkReader>(file, label, std::move(layout), options.verify, std::move(base));
  const std::vector<StoragePtr> storages = open_storages(chunks);

  checkpoint.reserve(parts.tensors.size());
  try {
    for (const std::string_view message : parts.tensors)
      checkpoint.add(decode_tensor(message, storages, options.limits), options.limits);
  } catch (const Error& error) {
    // A name that is taken is the caller's mistake elsewhere, and the file's here.
    if (error.code() == ErrorCode::invalid_argument) throw Error(ErrorCode::corrupt, error.detail());
    throw;
  }
  if (source != nullptr) source->learn_tensors(checkpoint);
  checkpoint.metadata = decode_tree(parts.metadata, options.limits);
  checkpoint.graph = decode_graphs(parts.graphs, options.limits);
  checkpoint.residue = decode_residue(parts.residue);
  checkpoint.origin.format = format_name;
  checkpoint.origin.files.push_back({.path = label,
                                     .byte_size = file->size(),
                                     .has_checksums = true,
                                     .check_remainder = [chunks, data_end] { chunks->check_remainder(data_end); },
                                     .store = finder.place.store()});
  return checkpoint;
}

}  // namespace tensorctl::native
