// Turns the fields of a report into the dataclasses of _results.py.
#pragma once

#include <vector>

#include "python/bindings/bindings.h"
#include "tensorctl/report_fields.h"

namespace tensorctl::python {

class ResultBuilder final : public FieldSink {
 public:
  ResultBuilder();

  void key(std::string_view name) override;
  void open(Group group, std::string_view type) override;
  void close(Group group) override;
  void null() override { add(nb::none()); }
  void boolean(bool value) override { add(nb::bool_(value)); }
  void integer(std::int64_t value) override { add(nb::int_(value)); }
  void natural(std::uint64_t value) override { add(nb::int_(value)); }
  void real(double value) override { add(nb::float_(value)); }
  void text(std::string_view value) override { add(nb::cast(std::string(value))); }
  void tree(const Value& value) override;
  [[nodiscard]] bool wants_every_field() const override { return true; }

  /// Once the outermost group is closed.
  [[nodiscard]] nb::object result() const { return result_; }

 private:
  struct OpenGroup {
    /// A dict or a list.
    nb::object items;
    std::string_view type;
    nb::object key{};
  };

  void add(nb::object item);

  nb::object make_record_;
  nb::object decode_tree_;
  std::vector<OpenGroup> open_groups_;
  nb::object result_;
};

/// `report` is what write_fields() takes after the sink.
template <class... Report>
[[nodiscard]] nb::object make_result(std::string_view type, const Report&... report) {
  ResultBuilder builder;
  builder.group(FieldSink::Group::record, type, [&] { write_fields(builder, report...); });
  return builder.result();
}

}  // namespace tensorctl::python
