// Pickles each kind of value, and simplifies those that torch would refuse.
#include "formats/pytorch/write/value_writer.h"

#include <algorithm>

#include "core/format.h"
#include "core/names.h"
#include "core/overloaded.h"
#include "formats/pytorch/torch_names.h"
#include "tensorctl/text.h"

namespace tensorctl::pytorch {
namespace {

using pickle::Op;

/// Our own spelling of a global that torch.load allows as a value, or "".
std::string_view find_allowed_global(std::string_view name) {
  if (const TorchType* type = find_torch_type(&TorchType::name, name)) return type->name;
  constexpr std::array<std::string_view, 5> schemes = {"torch.per_tensor_affine", "torch.per_tensor_symmetric",
                                                       "torch.per_channel_affine", "torch.per_channel_symmetric",
                                                       "torch.per_channel_affine_float_qparams"};
  const auto* found = std::find(schemes.begin(), schemes.end(), name);
  return found == schemes.end() ? "" : *found;
}

template <class T>
bool holds_only(const std::vector<Value>& items) {
  return std::all_of(items.begin(), items.end(), [](const Value& item) { return item.get_if<T>() != nullptr; });
}

/// Python cannot use a list or a dict as a key or in a set.
bool is_hashable(const Value& value) {
  if (const auto* tuple = value.get_if<Tuple>())
    return std::all_of(tuple->items.begin(), tuple->items.end(), is_hashable);
  return value.get_if<List>() == nullptr && value.get_if<Map>() == nullptr && value.get_if<Object>() == nullptr &&
         value.exact_type != "builtins.bytearray";
}

}  // namespace

void ValueWriter::note(const std::string& change, const std::string& path) {
  auto known = std::find_if(simplifications_.begin(), simplifications_.end(),
                            [&](const auto& entry) { return entry.first == change; });
  if (known == simplifications_.end()) known = simplifications_.insert(known, {change, {}});
  known->second.push_back(path);
}

void ValueWriter::write_items(const std::vector<Value>& items, const std::string& path) {
  for (std::size_t index = 0; index < items.size(); ++index)
    write(items[index], path_below(path, std::to_string(index)));
}

void ValueWriter::write_entries(const Map& map, const std::string& path) {
  out_.set_items([&] {
    for (const auto& [key, value] : map.entries) {
      const std::string place = path_below(path, key_text(key));
      if (!is_hashable(key)) note("keys that are objects become text", place);
      write(is_hashable(key) ? key : Value(to_string(key)), place);
      write(value, place);
    }
  });
}

void ValueWriter::write_string(const std::string& content, const std::string& path) {
  if (is_utf8(content)) return out_.string(content);
  note("text that is not UTF-8 becomes bytes", path);
  out_.bytes(content);
}

bool ValueWriter::write_exact(const Value& value, const std::string& path) {
  const std::string& type = value.exact_type;
  const auto* map = value.get_if<Map>();
  const auto* string = value.get_if<std::string>();
  const std::vector<Value>* items = value.find_items();
  if (map != nullptr && type == "collections.OrderedDict") {
    out_.call("collections.OrderedDict", [] {});
    write_entries(*map, path);
    if (const auto found = attributes_.extract(path)) {
      write(*found.mapped(), path);
      out_.op(Op::build);
    }
  } else if (map != nullptr && type == "collections.Counter") {
    out_.call("collections.Counter", [&] { write(*map, path); });
  } else if (items != nullptr && type == "builtins.set" && std::all_of(items->begin(), items->end(), is_hashable)) {
    out_.call("builtins.set", [&] { out_.list([&] { write_items(*items, path); }); });
  } else if (items != nullptr && type == "torch.Size" && holds_only<std::int64_t>(*items)) {
    out_.call("torch.Size", [&] { out_.tuple([&] { write_items(*items, path); }); });
  } else if (items != nullptr && type == "builtins.complex" && items->size() == 2 && holds_only<double>(*items)) {
    out_.call("builtins.complex", [&] { write_items(*items, path); });
  } else if (value.get_if<Blob>() != nullptr && type == "builtins.bytearray") {
    out_.call("builtins.bytearray", [&] { out_.bytes(value.get_if<Blob>()->bytes); });
  } else if (string != nullptr && type == "torch.device") {
    out_.call("torch.device", [&] { write_string(*string, path); });
  } else if (string != nullptr && type == exact::global && !find_allowed_global(*string).empty()) {
    out_.global(find_allowed_global(*string));
  } else {
    return false;
  }
  return true;
}

void ValueWriter::write_object(const Value& value, const Object& object, const std::string& path) {
  if (object.class_name == meta_tensor) return out_.call(meta_tensor, [&] { write_items(object.arguments, path); });
  if (is_module_type(value.exact_type)) {
    note("modules become their state dicts", path);
    Map state;
    for_each_leaf(value, [&](const std::string& name, const Value& leaf) {
      if (leaf.get_if<TensorRef>() != nullptr) state.entries.push_back({name, leaf});
    });
    out_.call("collections.OrderedDict", [] {});
    return write_entries(state, path);
  }
  note(text("objects of the class {} become plain data", quote(object.class_name)), path);
  if (object.arguments.empty())
    return object.state ? write(*object.state, path) : write_string(object.class_name, path);
  out_.tuple([&] {
    write_items(object.arguments, path);
    if (object.state) write(*object.state, path);
  });
}

void ValueWriter::write(const Value& value, const std::string& path) {
  if (write_exact(value, path)) return;
  const bool is_python_number = value.exact_type == "i64" || value.exact_type == "f64";
  if (!value.exact_type.empty() && !is_python_number && value.get_if<Object>() == nullptr &&
      value.get_if<TensorRef>() == nullptr) {
    note(text("values of the type {} become plain data", quote(value.exact_type)), path);
  }
  std::visit(
      Overloaded{[&](std::monostate) { out_.op(Op::none); }, [&](bool flag) { out_.boolean(flag); },
                 [&](std::int64_t number) { out_.integer(number); },
                 [&](const BigInteger& number) { out_.big_integer(number); }, [&](double number) { out_.real(number); },
                 [&](const std::string& content) { write_string(content, path); },
                 [&](const Blob& blob) { out_.bytes(blob.bytes); },
                 [&](const List& list) { out_.list([&] { write_items(list.items, path); }); },
                 [&](const Tuple& tuple) { out_.tuple([&] { write_items(tuple.items, path); }); },
                 [&](const Map& map) {
                   out_.op(Op::empty_dict);
                   write_entries(map, path);
                 },
                 [&](const TensorRef& reference) { write_tensor_(reference); },
                 [&](const Object& object) { write_object(value, object, path); }},
      value.data);
}

std::string pickle_of(const Value& tree) {
  PickleWriter out;
  ValueWriter(out, [&](const TensorRef& /*reference*/) { out.op(Op::none); }).write(tree, "");
  return std::move(out).finish();
}

}  // namespace tensorctl::pytorch
