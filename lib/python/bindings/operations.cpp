// inspect, convert, diff and verify. Their reports become the dataclasses of _results.py.
#include "core/fail.h"
#include "python/bindings/bindings.h"
#include "tensorctl/convert.h"
#include "tensorctl/diff.h"
#include "tensorctl/inspect.h"
#include "tensorctl/verify.h"

namespace tensorctl::python {
namespace {

/// Gathers the fields of one dataclass.
class Result {
 public:
  explicit Result(const char* class_name) : class_name_(class_name) {}

  template <class T>
  Result& operator()(const char* name, const T& value) {
    fields_[name] = value;
    return *this;
  }

  [[nodiscard]] nb::object make() const {
    return in_python([&] { return nb::module_::import_("tensorctl._results").attr(class_name_)(**fields_); });
  }

 private:
  const char* class_name_;
  nb::dict fields_;
};

template <class Enum>
std::string name_of(Enum value) {
  return std::string(to_string(value));
}

nb::tuple tuple_of(const Shape& shape) { return nb::tuple(nb::cast(shape)); }

template <class Items, class Convert>
nb::list list_of(const Items& items, const Convert& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

template <class Pointer, class Convert>
nb::object none_or(const Pointer& pointer, const Convert& convert) {
  return pointer ? nb::object(nb::cast(convert(*pointer))) : nb::none();
}

std::optional<std::string> unless_empty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

std::vector<std::string> allowed_names(nb::handle options) {
  return option<std::vector<std::string>>(options, "allow");
}

template <class Find>
auto kinds_named(const std::vector<std::string>& names, const Find& find) {
  std::vector<typename decltype(find(""))::value_type> kinds;
  for (const std::string& name : names) {
    const auto kind = find(name);
    if (!kind) fail(ErrorCode::invalid_argument, "{} is nothing that can be allowed", quote(name));
    kinds.push_back(*kind);
  }
  return kinds;
}

Selection selection_of(nb::handle options) {
  Selection selection{option<std::vector<std::string>>(options, "include"),
                      option<std::vector<std::string>>(options, "exclude"), option<std::string>(options, "select")};
  for (const auto& pair : option<std::vector<std::vector<std::string>>>(options, "rename")) {
    selection.renames.push_back({pair.at(0), pair.at(1)});
  }
  return selection;
}

nb::object rounding_result(const Rounding& rounding, std::optional<DType> dtype) {
  if (!dtype) return nb::none();
  return Result("Rounding")("dtype", name_of(*dtype))("tensors", rounding.tensors)("max_abs", rounding.max_abs)(
             "max_abs_tensor", unless_empty(rounding.max_abs_tensor))("relative_l2", rounding.relative_l2)(
             "flushed_to_zero", rounding.flushed_to_zero)
      .make();
}

template <class Explained>
nb::dict reasons_by_name(const std::vector<Explained>& tensors) {
  nb::dict reasons;
  for (const Explained& tensor : tensors) reasons[nb::cast(tensor.name)] = tensor.reason;
  return reasons;
}

nb::object unread_result(const Unread& part) {
  const auto bytes = part.byte_size == 0 ? std::nullopt : std::optional(part.byte_size);
  return Result("Unread")("file", part.file)("detail", part.detail)("bytes", bytes).make();
}

nb::object totals_result(const Totals& totals) {
  return Result("Totals")("tensors", totals.tensors)("parameters", totals.parameters)("bytes", totals.bytes).make();
}

nb::object totals_result(const DiffTotals& totals) {
  Result result("DiffTotals");
  result("compared_elements", totals.compared_elements)("mismatched_elements", totals.mismatched_elements);
  return result("measured_elements", totals.measured_elements)("relative_l2", totals.relative_l2).make();
}

template <class Sums>
nb::dict totals_by_role(const std::map<Role, Sums>& roles) {
  nb::dict results;
  for (const auto& [role, totals] : roles) results[nb::cast(name_of(role))] = totals_result(totals);
  return results;
}

void add_non_finite(Result& result, const NonFiniteChanges& changes) {
  result("new_nans", changes.new_nans)("new_infinities", changes.new_infinities)("now_finite", changes.now_finite);
}

nb::object statistics_result(const Statistics& found) {
  Result result("Statistics");
  result("finite", found.finite)("zeros", found.zeros)("nans", found.nans)("infinities", found.infinities);
  const auto if_any = [&](double value) { return found.finite != 0 ? std::optional(value) : std::nullopt; };
  result("min", if_any(found.min))("max", if_any(found.max))("mean", if_any(found.mean));
  return result("std", if_any(found.standard_deviation())).make();
}

nb::object tensor_result(const TensorSummary& tensor) {
  Result result("TensorInfo");
  result("name", tensor.name)("dtype", name_of(tensor.dtype))("shape", tuple_of(tensor.shape))("bytes", tensor.bytes);
  result("storage", tensor.storage)("tied_to", tensor.is_tied ? tensor.shares : std::nullopt);
  result("compressed", tensor.encoding.compressed)("stored_dtype",
                                                   none_or(tensor.encoding.stored_dtype, name_of<DType>));
  result("sparse", none_or(tensor.sparse, name_of<SparseLayout>))("xxh128", unless_empty(tensor.xxh128));
  return result("role", name_of(tensor.role))("stats", none_or(tensor.statistics, statistics_result)).make();
}

nb::object graph_result(const GraphSummary& graph) {
  nb::dict ops;
  for (const auto& [op, count] : graph.ops) ops[nb::cast(op)] = count;
  return Result("GraphInfo")("nodes", graph.nodes)("ops", ops).make();
}

nb::object run_inspect(const std::string& path, nb::handle given) {
  const InspectOptions options{option<bool>(given, "hash"), option<bool>(given, "stats"),
                               option<unsigned>(given, "threads")};
  const LoadOptions loading = load_options_of(given);
  const Selection selection = selection_of(given);
  InspectReport report;
  run_interruptibly([&] { report = inspect(select(load(path, loading), selection), options); });

  Result result("InspectResult");
  result("format", report.format)("file_count", report.file_count)("file_bytes", report.file_bytes);
  result("tensors", list_of(report.tensors, tensor_result))("storages", report.storage_count);
  result("parameters", report.parameters)("bytes", report.bytes)("fingerprint", unless_empty(report.fingerprint));
  result("metadata", to_node(report.metadata))("graph", none_or(report.graph, graph_result));
  result("bases", list_of(report.bases, [](const BaseLink& base) { return base.path; }));
  result("roles", totals_by_role(report.roles))("unread", list_of(report.unread, unread_result));
  return result("globals", report.globals)("notes", report.notes).make();
}

nb::object run_convert(const std::string& source, const std::string& target, nb::handle given) {
  ConvertOptions options{.format = option<std::string>(given, "to"),
                         .save = save_options_of(given),
                         .shard_bytes = option<std::optional<std::uint64_t>>(given, "shard_size"),
                         .strict = option<bool>(given, "strict"),
                         .allow = kinds_named(allowed_names(given), find_loss_kind),
                         .check = option<bool>(given, "check"),
                         .dry_run = option<bool>(given, "dry_run"),
                         .salvage = option<bool>(given, "salvage")};
  const auto rounding = option<std::string>(given, "rounding");
  if (rounding == "toward-zero") {
    options.save.rounding = RoundingMode::toward_zero;
  } else if (rounding != "nearest-even") {
    fail(ErrorCode::invalid_argument, "rounding is nearest-even or toward-zero, not {}", quote(rounding));
  }
  if (const auto dtype = option<std::optional<std::string>>(given, "cast")) options.cast = dtype_named(*dtype);
  for (const auto& pair : option<std::vector<std::vector<std::string>>>(given, "set")) {
    options.set.push_back({pair.at(0), pair.at(1)});
  }
  LoadOptions loading = load_options_of(given);
  loading.salvage = options.salvage;
  const Selection selection = selection_of(given);
  ConvertReport report;
  run_interruptibly([&] { report = convert(select(load(source, loading), selection), target, options); });

  const auto loss_result = [](const Loss& loss) {
    return Result("Loss")("kind", name_of(loss.kind))("detail", loss.detail).make();
  };
  Result result("ConvertResult");
  result("input_format", report.input_format)("output_format", report.output_format)("tensors", report.tensors);
  result("input_bytes", report.input_bytes)("output_bytes", report.output_bytes);
  result("losses", list_of(report.losses, loss_result))("kept", reasons_by_name(report.kept));
  result("cast", rounding_result(report.cast_rounding, options.cast));
  result("store_as", rounding_result(report.storage_rounding, options.save.store_as));
  result("lost", reasons_by_name(report.lost))("entry", report.entry)("removed", report.removed);
  result("warnings", report.warnings)("made_standalone", report.made_standalone);
  return result("copied", report.copied)("notes", report.notes)("base", unless_empty(report.base)).make();
}

nb::object difference_result(const TensorDiff& tensor) {
  const auto type_result = [](const TensorType& type) {
    return Result("TensorType")("dtype", name_of(type.dtype))("shape", tuple_of(type.shape)).make();
  };
  const auto distance = [&](double Distance::*measure) {
    return tensor.distance ? std::optional((*tensor.distance).*measure) : std::nullopt;
  };
  Result result("TensorDiff");
  result("name", tensor.name)("status", name_of(tensor.status))("new_name", tensor.new_name);
  result("a", none_or(tensor.a, type_result))("b", none_or(tensor.b, type_result))("mismatched", tensor.mismatched);
  result("max_abs", distance(&Distance::max_abs))("max_rel", distance(&Distance::max_rel));
  result("relative_l2", distance(&Distance::relative_l2))("cosine", distance(&Distance::cosine));
  add_non_finite(result, tensor.non_finite);
  return result("remark", tensor.remark)("role", name_of(tensor.role))("allowed", tensor.is_allowed).make();
}

nb::object run_diff(const std::string& a, const std::string& b, nb::handle given) {
  const auto match = option<std::string>(given, "match");
  if (match != "name" && match != "content")
    fail(ErrorCode::invalid_argument, "match is name or content, not {}", quote(match));
  std::vector<std::string> allowed = allowed_names(given);
  const bool allow_unread = std::erase(allowed, "unread") != 0;
  DiffOptions options{.allow = kinds_named(allowed, find_diff_status),
                      .metadata = option<bool>(given, "metadata"),
                      .selection = selection_of(given),
                      .threads = option<unsigned>(given, "threads"),
                      .match = match == "name" ? Match::name : Match::content,
                      .allow_unread = allow_unread};
  const auto atol = option<std::optional<double>>(given, "atol");
  const auto rtol = option<std::optional<double>>(given, "rtol");
  if (atol || rtol) options.tolerance = {atol.value_or(0), rtol.value_or(0)};
  const LoadOptions loading = load_options_of(given);
  DiffReport report;
  run_interruptibly([&] { report = diff(load(a, loading), load(b, loading), options); });

  Result result("DiffResult");
  result("equal", report.equal)("matching", report.matching)("tensors", list_of(report.tensors, difference_result));
  result("matching_max_abs", report.matching_max_abs)("relative_l2", report.relative_l2);
  result("compared_elements", report.compared_elements)("mismatched_elements", report.mismatched_elements);
  result("graph", report.graph_changes)("sharing", report.sharing_changes);
  result("verdict", name_of(report.verdict))("unread", list_of(report.unread, unread_result));
  result("roles", totals_by_role(report.roles))("notes", report.notes);
  add_non_finite(result, report.non_finite);
  return result("metadata", report.metadata_changes).make();
}

nb::object run_verify(const std::string& path, nb::handle given) {
  VerifyOptions options{selection_of(given), load_options_of(given), option<unsigned>(given, "threads"),
                        option<bool>(given, "finite")};
  for (const std::string& name : allowed_names(given)) {
    if (name != "unread") fail(ErrorCode::invalid_argument, "{} is nothing that can be allowed", quote(name));
    options.allow_unread = true;
  }
  const auto against = option<std::string>(given, "against");
  VerifyReport report;
  run_interruptibly([&] {
    if (!against.empty()) options.against = read_hashes(against);
    report = verify(std::filesystem::path(path), options);
  });

  const auto problem_result = [](const Error& error) {
    Result result("Problem");
    result("code", name_of(error.code()))("file", unless_empty(error.file()))("tensor", error.tensor());
    return result("message", error.detail()).make();
  };
  const auto non_finite_result = [](const NonFiniteTensor& tensor) {
    Result result("NonFinite");
    result("name", tensor.name)("role", name_of(tensor.role));
    return result("nans", tensor.nans)("infinities", tensor.infinities).make();
  };
  Result result("VerifyResult");
  result("unread", list_of(report.unread, unread_result))("non_finite", list_of(report.non_finite, non_finite_result));
  result("left_out", report.left_out);
  result("status", name_of(report.status))("format", unless_empty(report.format))("tensors", report.tensors);
  result("file_bytes", report.file_bytes)("problems", list_of(report.problems, problem_result));
  return result("notes", report.notes).make();
}

}  // namespace

nb::object to_python(const SaveReport& report, std::optional<DType> store_as) {
  Result result("SaveResult");
  result("tensors", report.tensors)("file_bytes", report.file_bytes)("store_as",
                                                                     rounding_result(report.rounding, store_as));
  result("kept", reasons_by_name(report.kept))("base", unless_empty(report.base));
  result("made_standalone", report.made_standalone)("warnings", report.warnings);
  return result("why_standalone", unless_empty(report.why_standalone)).make();
}

void bind_operations(nb::module_& module) {
  module.def("inspect", run_inspect);
  module.def("convert", run_convert);
  module.def("diff", run_diff);
  module.def("verify", run_verify);
}

}  // namespace tensorctl::python
