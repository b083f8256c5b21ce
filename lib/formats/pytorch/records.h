// The named records of a torch.save file, whether they are still in their zip archive or were unpacked.
#pragma once

#include <functional>
#include <memory>

#include "formats/kit/input_format.h"

namespace tensorctl::pytorch {

inline constexpr std::string_view main_pickle = "data.pkl";

struct Record {
  std::string_view name;
  std::uint64_t byte_size = 0;
  std::optional<std::uint32_t> crc{};
};

class Records {
 public:
  Records() = default;
  Records(const Records&) = delete;
  Records& operator=(const Records&) = delete;
  virtual ~Records() = default;

  [[nodiscard]] virtual std::size_t count() const = 0;
  /// The name is valid while this object lives.
  [[nodiscard]] virtual Record at(std::size_t index) const = 0;
  [[nodiscard]] virtual StoragePtr open(std::size_t index) = 0;
  /// The last call. Returns the file that was opened, and adds any others, and data outside the records, to `origin`.
  [[nodiscard]] virtual SourceFile finish(Origin& origin) = 0;
};

/// Throws Error: corrupt, unsupported, limit.
[[nodiscard]] std::unique_ptr<Records> zipped_records(const Input& input);

/// The main pickle in a folder that an archive was unpacked into, or in that folder's only subfolder.
[[nodiscard]] std::optional<Location> find_unzipped_pickle(const Folder& folder);
[[nodiscard]] bool is_unzipped_pickle(const Input& input);
/// Those beside such a pickle. Throws Error: io.
[[nodiscard]] std::unique_ptr<Records> unzipped_records(const Input& input);

}  // namespace tensorctl::pytorch
