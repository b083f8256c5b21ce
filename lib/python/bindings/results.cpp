// Gathers each group as a dict or a list, and lets Python make a record of it when it closes.
#include "python/bindings/results.h"

namespace tensorctl::python {

ResultBuilder::ResultBuilder() {
  in_python([&] {
    const nb::module_ records = nb::module_::import_("tensorctl._records");
    make_record_ = records.attr("make_record");
    decode_tree_ = records.attr("decode_tree");
  });
}

void ResultBuilder::key(std::string_view name) { open_groups_.back().key = nb::cast(std::string(name)); }

void ResultBuilder::open(Group group, std::string_view type) {
  const bool has_keys = group == Group::record || group == Group::table;
  open_groups_.push_back({has_keys ? nb::object(nb::dict()) : nb::object(nb::list()), type});
}

void ResultBuilder::close(Group group) {
  OpenGroup closed = std::move(open_groups_.back());
  open_groups_.pop_back();
  if (group == Group::record)
    return add(in_python([&] { return make_record_(std::string(closed.type), closed.items); }));
  add(group == Group::shape ? nb::object(nb::tuple(closed.items)) : std::move(closed.items));
}

void ResultBuilder::tree(const Value& value) {
  const nb::object node = to_node(value);
  // A plain number or text is its own node.
  add(nb::isinstance<nb::tuple>(node) ? in_python([&] { return decode_tree_(node); }) : node);
}

void ResultBuilder::add(nb::object item) {
  if (open_groups_.empty()) {
    result_ = std::move(item);
  } else if (const OpenGroup& group = open_groups_.back(); group.key.is_valid()) {
    group.items[group.key] = item;
  } else {
    nb::borrow<nb::list>(group.items).append(item);
  }
}

}  // namespace tensorctl::python
