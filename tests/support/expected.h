// For the fixtures that tests/frameworks/writers made, each with a list of what its framework read back.
#pragma once

#include <sstream>

#include "support/fixtures.h"

namespace tensorctl::testing {

/// Holds the names, dtypes, shapes and values against the list of the fixture `name`.
inline void check_expected(Checkpoint checkpoint, const std::string& name) {
  checkpoint.origin.model_folder = nullptr;
  std::set<std::string> lines;
  const InspectReport report = inspect(checkpoint, {.hash = true});
  for (std::size_t index = 0; index < report.tensors.size(); ++index) {
    const Tensor& tensor = checkpoint.tensors()[index];
    std::ostringstream line;
    line << report.tensors[index].xxh128 << ' ' << to_string(tensor.dtype) << ' ' << shape_text(tensor.shape) << ' '
         << tensor.name << '\n';
    lines.insert(line.str());
  }
  std::string found;
  for (const std::string& line : lines) found += line;
  CHECK(found == read_file(fixture(name + ".expected")));
}

/// The fixture also verifies, with nothing unread.
inline Checkpoint check_fixture(const std::string& name, std::string_view format, VerifyStatus status) {
  CAPTURE(name);
  Checkpoint checkpoint = load(fixture(name));
  check_expected(checkpoint, name);
  CHECK(checkpoint.origin.format == format);
  CHECK(to_string(verify(fixture(name)).status) == to_string(status));
  return checkpoint;
}

inline void cut_file(const fs::path& path) { fs::resize_file(path, fs::file_size(path) / 2); }

inline void flip_byte(const fs::path& path, std::size_t position) {
  std::string bytes = read_file(path);
  bytes.at(position) = static_cast<char>(bytes.at(position) ^ 1);
  write_file(path, bytes);
}

inline void replace_in_file(const fs::path& path, std::string_view from, std::string_view to) {
  write_file(path, with_replaced(read_file(path), from, to));
}

inline void check_refused(const fs::path& path, ErrorCode code, std::string_view words) {
  check_error(code, words, [&] { read_all_tensors(load(path)); });
  CHECK(!verify(path).problems.empty());
}

/// Reading `name` fails, and the checkpoint says so.
inline void check_blocked(const Checkpoint& checkpoint, const std::string& name, ErrorCode code,
                          std::string_view words) {
  check_error(code, words, [&] { std::ignore = bytes_of(checkpoint.at(name)); });
  try {
    std::ignore = bytes_of(checkpoint.at(name));
  } catch (const Error& error) {
    CHECK(error.remedy() == Remedy::exclude);
  }
  const std::vector<std::string>& notes = checkpoint.origin.notes;
  CHECK(std::any_of(notes.begin(), notes.end(), [&](const std::string& note) { return contains(note, name); }));
}

[[nodiscard]] inline std::string names_of_kept(const PruneReport& report) {
  std::string names;
  for (const KeptStep& step : report.kept) names += fs::path(step.path).filename().string() + " ";
  return names;
}

}  // namespace tensorctl::testing
