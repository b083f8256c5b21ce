// The checkpoint manager, log() and prune() for Python.
#include "python/bindings/results.h"
#include "tensorctl/chained_folder.h"
#include "tensorctl/checkpoint_manager.h"

namespace tensorctl::python {
namespace {

Retention retention_of(nb::handle given) {
  const auto mode = option<std::string>(given, "mode");
  if (mode != "min" && mode != "max") refuse("mode is min or max, not " + quote(mode));
  using Count = std::optional<std::uint64_t>;
  return {option<Count>(given, "keep_last"), option<Count>(given, "keep_every"), option<Count>(given, "keep_best"),
          option<std::string>(given, "metric"), mode == "min" ? BestMetric::min : BestMetric::max};
}

/// Unlike a CheckpointManager, it can be ended at once, whatever still refers to it.
struct OpenManager {
  std::optional<CheckpointManager> manager;
  std::optional<DType> store_as;

  CheckpointManager& get() {
    if (!manager) refuse("this manager is closed");
    return *manager;
  }

  /// Without the GIL, since every call may list a bucket.
  template <class Work>
  auto ask(const Work& work) {
    decltype(work(get())) result{};
    run_interruptibly([&] { result = work(get()); });
    return result;
  }
};

void open_manager(OpenManager* self, const std::string& run, nb::handle given) {
  const ManagerOptions options{retention_of(given), option<bool>(given, "incremental"), save_options_of(given)};
  OpenManager open{{}, options.save.store_as};
  run_interruptibly([&] { open.manager.emplace(run, options); });
  new (self) OpenManager(std::move(open));
}

Checkpoint state_of(std::vector<Tensor> tensors, nb::handle given) {
  Checkpoint state;
  state.metadata = from_node(given["tree"]);
  state.residue = residue_of(given["attributes"]);
  for (Tensor& tensor : tensors) state.add(std::move(tensor));
  return state;
}

Metrics metrics_of(nb::handle given) {
  Metrics metrics;
  for (const auto& [name, number] : nb::cast<nb::dict>(given))
    metrics[nb::cast<std::string>(name)] = nb::cast<double>(number);
  return metrics;
}

nb::tuple begin_set(OpenManager& open, std::int64_t step, bool rewinds) {
  const BegunSet begun = open.ask([&](CheckpointManager& manager) { return manager.begin_set(step, rewinds); });
  return nb::make_tuple(begun.folder, begun.base);
}

void commit_set(OpenManager& open, nb::handle files, nb::handle entries, nb::handle scores) {
  const rank_set::SetIndex index = set_index_of(files, entries);
  const Metrics metrics = metrics_of(scores);
  run_interruptibly([&] { open.get().commit_set(index, metrics); });
}

nb::object save_chained(const std::string& path, std::vector<Tensor> tensors, nb::handle given) {
  const Checkpoint state = state_of(std::move(tensors), given);
  const SaveOptions options = save_options_of(given);
  SaveReport report;
  run_interruptibly([&] { report = save_in_chain(state, path, options); });
  return make_result("SaveResult", report, options.store_as);
}

nb::object save_step(OpenManager& open, std::int64_t step, std::vector<Tensor> tensors, nb::handle given) {
  const Checkpoint state = state_of(std::move(tensors), given);
  const Metrics metrics = metrics_of(given["metrics"]);
  const bool rewinds = option<bool>(given, "rewind");
  const SaveReport report =
      open.ask([&](CheckpointManager& manager) { return manager.save(step, state, metrics, rewinds); });
  return make_result("SaveResult", report, open.store_as);
}

/// `read` returns what it found damaged, or None.
std::int64_t restore_step(OpenManager& open, std::optional<std::int64_t> step, const nb::callable& read) {
  const auto read_in_python = [&](const std::string& path) {
    const auto damage = in_python([&] {
      const nb::gil_scoped_acquire gil;
      return nb::cast<std::optional<std::string>>(read(path));
    });
    if (damage) throw Error(ErrorCode::corrupt, *damage);
  };
  std::int64_t restored = 0;
  // As work on no bytes it stays on this thread, where the loading in `read` looks for signals.
  run_interruptibly([&] { restored = open.get().restore(step, read_in_python); }, 0);
  return restored;
}

nb::dict metrics_of_step(OpenManager& open, std::int64_t step) {
  nb::dict numbers;
  for (const auto& [name, number] : open.ask([&](CheckpointManager& manager) { return manager.metrics(step); }))
    numbers[nb::cast(name)] = number;
  return numbers;
}

nb::object run_log(const std::string& run, nb::handle given) {
  const LogOptions options{selection_of(given), load_options_of(given), option<unsigned>(given, "threads"),
                           option<bool>(given, "dequantize")};
  LogReport report;
  run_interruptibly([&] { report = log_run(run, options); });
  return make_result("LogResult", report);
}

nb::object run_prune(const std::string& run, nb::handle given) {
  const PruneOptions options{retention_of(given), option<bool>(given, "dry_run"), option<unsigned>(given, "threads"),
                             load_options_of(given).limits};
  PruneReport report;
  run_interruptibly([&] { report = prune(run, options); });
  return make_result("PruneResult", report);
}

}  // namespace

void bind_runs(nb::module_& module) {
  nb::class_<OpenManager>(module, "Manager")
      .def("__init__", open_manager)
      .def("check_can_save", [](OpenManager& open, std::int64_t step,
                                bool rewinds) { run_interruptibly([&] { open.get().check_can_save(step, rewinds); }); })
      .def("save", save_step)
      .def("begin_set", begin_set)
      .def("commit_set", commit_set)
      .def("restore", restore_step, nb::arg().none(), nb::arg())
      .def("all_steps", [](OpenManager& open) { return open.ask(std::mem_fn(&CheckpointManager::all_steps)); })
      .def("best_step", [](OpenManager& open) { return open.ask(std::mem_fn(&CheckpointManager::best_step)); })
      .def("metrics", metrics_of_step)
      .def("path_of", [](OpenManager& open, std::int64_t step) { return open.get().path_of(step); })
      .def("take_warnings", [](OpenManager& open) { return open.get().take_warnings(); })
      .def("close", [](OpenManager& open) { open.manager.reset(); });
  module.def("save_in_chain", save_chained);
  module.def("remove_checkpoint", [](const std::string& path) { run_interruptibly([&] { remove_checkpoint(path); }); });
  module.def("log", run_log);
  module.def("prune", run_prune);
}

}  // namespace tensorctl::python
