// The JSON of --json and --html.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "tensorctl/field_sink.h"
#include "terminal/terminal.h"

namespace tensorctl::cli {

/// Writes a report as it goes, since a tree of a million tensors would be large, and JSON libraries have no integers
/// beyond 64 bits. The result is always valid: NaN and the infinities are strings, and so are bytes that are not UTF-8.
class JsonWriter final : public FieldSink {
 public:
  using Output = std::function<void(std::string_view)>;

  /// Opens the report's object and writes its schema number. The text goes to `output` in parts.
  explicit JsonWriter(Output output = print);

  void key(std::string_view name) override;
  void open(Group group, std::string_view type) override;
  void close(Group group) override;
  void null() override { token("null"); }
  void boolean(bool value) override { token(value ? "true" : "false"); }
  void integer(std::int64_t value) override { token(std::to_string(value)); }
  void natural(std::uint64_t value) override { token(std::to_string(value)); }
  void real(double value) override;
  void text(std::string_view value) override;
  void tree(const Value& root) override;
  [[nodiscard]] bool wants_every_field() const override { return false; }

  /// Closes the report and puts out the rest of it.
  void finish();

 private:
  void token(std::string_view text);
  void write_map(const Map& map);
  void write_object(const Object& instance);

  Output output_;
  std::string json_;
  std::vector<Group> open_groups_;
  bool needs_comma_ = false;
  bool starts_line_ = false;
};

}  // namespace tensorctl::cli
