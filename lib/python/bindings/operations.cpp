// The commands as functions: from Python's keyword arguments to the library's options.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "python/bindings/results.h"
#include "tensorctl/average.h"
#include "tensorctl/combine.h"
#include "tensorctl/lora.h"
#include "tensorctl/quantized.h"
#include "tensorctl/suggest.h"

namespace tensorctl::python {
namespace {

std::vector<std::string> allowed_names(nb::handle options) {
  return option<std::vector<std::string>>(options, "allow");
}

template <class Find>
auto kinds_named(const std::vector<std::string>& names, const Find& find) {
  std::vector<typename decltype(find(""))::value_type> kinds;
  for (const std::string& name : names) {
    const auto kind = find(name);
    if (!kind) refuse(quote(name) + " is nothing that can be allowed");
    kinds.push_back(*kind);
  }
  return kinds;
}

/// Loads inputs, and dequantizes them if that was asked for. It needs no lock once it is made.
struct Inputs {
  LoadOptions loading;
  bool dequantizes;

  explicit Inputs(nb::handle given) : loading(load_options_of(given)), dequantizes(option<bool>(given, "dequantize")) {}

  [[nodiscard]] Checkpoint open(const std::string& path, const DequantizeOptions& options = {}) const {
    Checkpoint checkpoint = load(path, loading);
    return dequantizes ? dequantize(std::move(checkpoint), options) : std::move(checkpoint);
  }
};

nb::object run_inspect(const std::string& path, nb::handle given) {
  const InspectOptions options{option<bool>(given, "hash"), option<bool>(given, "stats"),
                               option<unsigned>(given, "threads")};
  const Inputs inputs(given);
  const Selection selection = selection_of(given);
  InspectReport report;
  run_interruptibly([&] { report = inspect(select(inputs.open(path), selection), options); });

  return make_result("InspectResult", report);
}

nb::object run_show(const std::string& path, const std::string& name, nb::handle given) {
  const Inputs inputs(given);
  const Selection selection = selection_of(given);
  const ExcerptOptions options{.slice = option<std::string>(given, "slice"), .summarise = false};
  Tensor tensor;
  Excerpt excerpt;
  run_interruptibly([&] {
    const Checkpoint checkpoint = select(inputs.open(path), selection);
    tensor = tensor_or_suggest(checkpoint, name, path);
    excerpt = read_excerpt(tensor, options);
  });
  return make_result("ShowResult", tensor, excerpt);
}

ConvertOptions convert_options_of(nb::handle given) {
  ConvertOptions options{.format = option<std::string>(given, "to"),
                         .save = save_options_of(given),
                         .shard_bytes = option<std::optional<std::uint64_t>>(given, "shard_size"),
                         .strict = option<bool>(given, "strict"),
                         .allow = kinds_named(allowed_names(given), find_loss_kind),
                         .check = option<bool>(given, "check"),
                         .dry_run = option<bool>(given, "dry_run"),
                         .salvage = option<bool>(given, "salvage"),
                         .unset = option<std::vector<std::string>>(given, "unset"),
                         .like = option<std::string>(given, "like"),
                         .keep_training_state = option<bool>(given, "keep_training_state"),
                         .replace_companions = option<bool>(given, "replace_companions")};
  for (const auto& pair : option<std::vector<std::vector<std::string>>>(given, "set_config"))
    options.set_config.push_back({pair.at(0), pair.at(1)});
  const auto rounding = option<std::string>(given, "rounding");
  if (rounding == "toward-zero") {
    options.save.rounding = RoundingMode::toward_zero;
  } else if (rounding != "nearest-even") {
    refuse("rounding is nearest-even or toward-zero, not " + quote(rounding));
  }
  if (const auto dtype = option<std::optional<std::string>>(given, "cast")) options.cast = dtype_named(*dtype);
  for (const auto& pair : option<std::vector<std::vector<std::string>>>(given, "set")) {
    options.set.push_back({pair.at(0), pair.at(1)});
  }
  return options;
}

nb::object run_convert(const std::string& source, const std::string& target, nb::handle given) {
  const ConvertOptions options = convert_options_of(given);
  Inputs inputs(given);
  inputs.loading.salvage = options.salvage;
  const Selection selection = selection_of(given);
  ConvertReport report;
  const auto others = option<std::vector<std::string>>(given, "with_tensors");
  const bool replaces = option<bool>(given, "replace_tensors");
  const auto strengths = option<std::vector<double>>(given, "lora_strengths");
  std::vector<LoraAdapter> adapters;
  for (const std::string& path : option<std::vector<std::string>>(given, "lora"))
    adapters.push_back({path, strengths.at(adapters.size())});
  run_interruptibly([&] {
    const std::optional<DType> dtype = dtype_to_compute(options);
    const LoadOptions for_others{.limits = inputs.loading.limits};
    Checkpoint checkpoint = adapters.empty() ? inputs.open(source, {dtype})
                                             : merge_lora(load(source, inputs.loading), adapters, {dtype, for_others});
    checkpoint = select(std::move(checkpoint), selection);
    for (const std::string& other : others)
      checkpoint = combine(std::move(checkpoint), load(other, for_others), replaces);
    report = convert(std::move(checkpoint), target, options);
  });

  return make_result("ConvertResult", report, options);
}

nb::object run_average(const std::vector<std::string>& sources, const std::string& target, nb::handle given) {
  const ConvertOptions options = convert_options_of(given);
  const Inputs inputs(given);
  const AverageOptions averaging{option<std::vector<double>>(given, "weights"), selection_of(given),
                                 options.save.threads};
  ConvertReport report;
  run_interruptibly([&] {
    std::vector<Checkpoint> checkpoints;
    checkpoints.reserve(sources.size());
    for (const std::string& source : sources) checkpoints.push_back(inputs.open(source, {dtype_to_compute(options)}));
    report = convert(average(std::move(checkpoints), averaging), target, options);
  });
  return make_result("ConvertResult", report, options);
}

nb::object run_diff(const std::string& a, const std::string& b, nb::handle given) {
  const auto match = option<std::string>(given, "match");
  if (match != "name" && match != "content") refuse("match is name or content, not " + quote(match));
  std::vector<std::string> allowed = allowed_names(given);
  const bool allow_unread = std::erase(allowed, "unread") != 0;
  DiffOptions options{.allow = kinds_named(allowed, find_diff_status),
                      .metadata = option<bool>(given, "metadata"),
                      .selection = selection_of(given),
                      .threads = option<unsigned>(given, "threads"),
                      .match = match == "name" ? Match::name : Match::content,
                      .allow_unread = allow_unread,
                      .max_relative_l2 = option<std::optional<double>>(given, "max_rel_l2")};
  const auto atol = option<std::optional<double>>(given, "atol");
  const auto rtol = option<std::optional<double>>(given, "rtol");
  if (atol || rtol) options.tolerance = {atol.value_or(0), rtol.value_or(0)};
  const Inputs inputs(given);
  DiffReport report;
  run_interruptibly([&] { report = diff(inputs.open(a), inputs.open(b), options); });

  return make_result("DiffResult", report, options.match == Match::content);
}

nb::object run_verify(const std::string& path, nb::handle given) {
  VerifyOptions options{selection_of(given), load_options_of(given), option<unsigned>(given, "threads"),
                        option<bool>(given, "finite")};
  for (const std::string& name : allowed_names(given)) {
    if (name != "unread") refuse(quote(name) + " is nothing that can be allowed");
    options.allow_unread = true;
  }
  options.dequantize = option<bool>(given, "dequantize");
  const auto against = option<std::string>(given, "against");
  VerifyReport report;
  run_interruptibly([&] {
    if (!against.empty()) options.against = read_hashes(against);
    report = verify(std::filesystem::path(path), options);
  });

  return make_result("VerifyResult", report);
}

}  // namespace

Selection selection_of(nb::handle options) {
  Selection selection{option<std::vector<std::string>>(options, "include"),
                      option<std::vector<std::string>>(options, "exclude"), option<std::string>(options, "select")};
  for (const auto& pair : option<std::vector<std::vector<std::string>>>(options, "rename")) {
    selection.renames.push_back({pair.at(0), pair.at(1)});
  }
  return selection;
}

void bind_operations(nb::module_& module) {
  module.def("inspect", run_inspect);
  module.def("show", run_show);
  module.def("average", run_average);
  module.def("convert", run_convert);
  module.def("diff", run_diff);
  module.def("verify", run_verify);
}

}  // namespace tensorctl::python
