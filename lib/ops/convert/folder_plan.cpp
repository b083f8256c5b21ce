// Goes through the parts by their roles, and gathers the edits that keep each config true.
#include "ops/convert/folder_plan.h"

#include <algorithm>
#include <functional>
#include <set>

#include "catalog/folder/json_file.h"
#include "catalog/folder/part_names.h"
#include "catalog/open.h"
#include "core/fail.h"
#include "core/names.h"
#include "io/file_set.h"
#include "io/origin_places.h"
#include "ops/convert/format_fit.h"
#include "ops/convert/rank_folders.h"
#include "ops/folder/components.h"
#include "ops/folder/config_edits.h"
#include "ops/folder/like.h"
#include "tensorctl/load.h"

namespace tensorctl {
namespace {

class FolderPlanner {
 public:
  FolderPlanner(Checkpoint checkpoint, const Location& output, const ConvertOptions& options, FolderPlan& plan,
                ConvertReport& report)
      : whole_(std::move(checkpoint)), output_(output), options_(options), plan_(plan), report_(report) {}

  void run() && {
    refuse_step_of_verl(whole_.origin);
    const Destination destination = choose_destination(whole_.origin, output_, options_);
    check_destination(destination, options_);
    plan_.to = destination.folder;
    const Opening opening = options_.keep_training_state ? Opening::components_and_training_state : Opening::components;
    if (plan_.to || is_whole_model(whole_.origin))
      parts_ = parts_of(whole_.origin, opening, plan_.to.value_or(Location()));
    if (!options_.save.keep_precision.empty()) {
      Checkpoint all = whole_;
      add_components(all, parts_);
      require_patterns_match(all, options_);
    }
    plan_.to ? plan_for_folder() : plan_for_file();
  }

 private:
  [[nodiscard]] bool has_main() const { return !whole_.origin.model_folder || whole_.origin.model_folder->has_main; }

  [[nodiscard]] std::vector<std::string> names_with_role(PartRole role) const {
    std::vector<std::string> names;
    for (const Part& part : parts_) {
      // The files of one subfolder, such as "onnx/", are named once.
      const bool is_listed = !names.empty() && part.name.starts_with(names.back() + "/");
      const bool is_among_tensors = role == PartRole::component && !has_main() && part.is_folder;
      if (part.role != role || is_listed || is_among_tensors) continue;
      names.push_back(part.name);
      for (const FolderFile& file : part.shares_main_files ? parts_.front().files : std::vector<FolderFile>()) {
        if (file.name != part.name && is_training_state_name(Key(file.name).filename().string()))
          names.push_back(file.name);
      }
    }
    return names;
  }

  void lose(PartRole role, std::string_view what) {
    const std::vector<std::string> names = names_with_role(role);
    if (!names.empty()) report_.losses.push_back({LossKind::files, text("{}: {}", what, name_list(names))});
  }

  void note(PartRole role, std::string_view what) {
    const std::vector<std::string> names = names_with_role(role);
    if (!names.empty()) report_.notes.push_back(text("{}: {}", what, name_list(names)));
  }

  void plan_for_file() {
    lose(PartRole::component, "one file cannot hold the model's other components, but a folder can");
    lose(PartRole::training_state, "left out the training state");
    note(PartRole::companion, "one file has no place for the companions");
    for (const Component& component : has_main() ? std::vector<Component>() : whole_.origin.model_folder->components) {
      const Checkpoint& own = component.checkpoint;
      if (!own.graph && !has_settings(without_tensors(own.metadata))) continue;
      report_.losses.push_back({own.graph ? LossKind::graph : LossKind::metadata,
                                text("one file holds only the tensors of {}", quote(component.name))});
    }
    plan_.weights.emplace_back("", std::move(whole_), output_, options_);
  }

  void plan_for_folder() {
    const bool is_in_place = whole_.origin.model_folder && is_same_file(whole_.origin.model_folder->place, *plan_.to);
    if (whole_.origin.model_folder) plan_.from.folder = whole_.origin.model_folder->place;
    if (!options_.like.empty()) take_model_to_be_like();
    if (!has_main()) {
      for (Component& component : split_into_components(whole_)) add_component(std::move(component), true);
      if (plan_.weights.empty()) fail(ErrorCode::not_found, "the selection leaves no component");
      warn_of_emptied_components();
      account_for_other_inputs();
    }
    if (whole_.origin.folder.empty() && !is_in_place) plan_files_beside_ranks(parts_, plan_, report_.notes);
    for (Part& part : parts_) plan_part(part);
    if (!is_in_place) {
      if (!options_.keep_training_state) lose(PartRole::training_state, "left out the training state");
      note(PartRole::alternative, "left out other forms of the same weights");
      report_lists_of_another_model();
    }
    if (has_main()) {
      plan_config(plan_.weights.emplace_back("", std::move(whole_), output_, options_));
    }
    for (const WeightsOutput& weights : plan_.weights) exchange_companions(weights);
    for (std::size_t index = 0; index < options_.set_config.size(); ++index) {
      if (used_settings_.contains(index)) continue;
      fail(ErrorCode::invalid_argument, "there is no config in which to set {}{}",
           quote(options_.set_config[index].key),
           plan_.weights.back().name().empty() ? "" : "; start the key with the name of a component");
    }
  }

  /// Each of these makes a loader take the folder for more than the model that is being written.
  void report_lists_of_another_model() {
    for (const std::string_view name : {module_list_name, pipeline_index_name}) {
      const Location old = *plan_.to / name;
      if (plan_.from.folder.is_nowhere() || (plan_.from.folder / name).exists() || !old.is_file()) continue;
      report_.losses.push_back(
          {LossKind::files,
           text("{} lists the components of another model, which stay in the output", quote(old.label()))});
    }
  }

  void exchange_companions(const WeightsOutput& weights) {
    const Origin& origin = weights.checkpoint().origin;
    const auto path_of = [&](const std::string& name) { return (Key(weights.name()) / name).generic_string(); };
    // Where the save that held the weights is copied whole, the files that describe it stay true.
    const bool keeps_save = options_.keep_training_state && weights.name().empty() &&
                            std::any_of(parts_.begin(), parts_.end(), std::mem_fn(&Part::shares_main_files));
    for (const std::string& name : keeps_save ? std::vector<std::string>() : origin.obsolete_companions) {
      std::erase(plan_.companions, path_of(name));
      if (const Location old = *plan_.to / path_of(name); old.is_file())
        report_.warnings.push_back(
            text("{} does not describe the new weights, and should be removed", quote(old.label())));
    }
    for (const SourceFile& file : origin.new_companions) {
      const std::string path = path_of(location_of(file).name());
      std::erase(plan_.companions, path);
      plan_.new_companions.insert_or_assign(path, location_of(file));
    }
  }

  /// From here on the other model's companions and config are the checkpoint's own.
  void take_model_to_be_like() {
    const Checkpoint model = load(options_.like, {.limits = whole_.origin.limits});
    if (!is_whole_model(model.origin))
      fail(ErrorCode::invalid_argument, "{} is no model folder, so it has no companions",
           quote(options_.like.string()));
    fit_to_model(whole_, model, options_, report_);
    lose(PartRole::component, "left out the components of the input");
    if (options_.keep_training_state)
      fail(ErrorCode::invalid_argument, "the files come from the other model, so the training state cannot be kept");
    lose(PartRole::training_state, "left out the training state");
    parts_ = parts_of(model.origin, Opening::components, *plan_.to);
    whole_.origin.model_folder = model.origin.model_folder;
    whole_.origin.config = model.origin.config;
    whole_.origin.folder = model.origin.folder;
    plan_.from.folder = model.origin.model_folder->place;
    lose(PartRole::component, text("the input has no weights for these components of {}", quote(model.origin.folder)));
    std::erase_if(parts_, [](const Part& part) { return part.role != PartRole::companion; });
  }

  void warn_of_emptied_components() {
    for (const Component& component : whole_.origin.model_folder->components) {
      if (std::find(report_.components.begin(), report_.components.end(), component.name) == report_.components.end())
        report_.warnings.push_back(
            text("no tensor of {} is left, so the folder will not load without that component", quote(component.name)));
    }
  }

  /// An average or a combination has more inputs than the components know of.
  void account_for_other_inputs() {
    const Origin& origin = whole_.origin;
    if (options_.strict && !origin.warnings.empty()) fail(ErrorCode::lossy, "{}", origin.warnings.front());
    report_.warnings.insert(report_.warnings.end(), origin.warnings.begin(), origin.warnings.end());
    std::set<std::string> known;
    for (const WeightsOutput& weights : plan_.weights) {
      for (const SourceFile& file : weights.checkpoint().origin.files) known.insert(file.path);
    }
    for (const Unread& part : origin.unread) {
      if (!known.contains(part.file))
        report_.losses.push_back({LossKind::unread, text("{}: {}", printable(part.file), part.detail)});
    }
  }

  void plan_part(Part& part) {
    const bool is_copied_state = part.role == PartRole::training_state && options_.keep_training_state;
    if (part.role == PartRole::component && part.is_folder && !has_main()) return;
    if (part.role == PartRole::component && part.checkpoint && part.is_folder) {
      add_component({part.name, std::move(*part.checkpoint)}, true);
    } else if (part.role == PartRole::component && !part.is_folder && part.is_checkpoint) {
      plan_lone_file(part);
    } else if (part.role == PartRole::component || is_copied_state) {
      plan_copy(part, plan_.training_state);
    } else if (part.role == PartRole::companion && !whole_.origin.folder.empty()) {
      if (part.problem) report_.losses.push_back({LossKind::files, part.problem->what()});
      for (const FolderFile& file : part.files) plan_.companions.push_back(file.name);
    }
  }

  /// It is loaded by its name, so it keeps that and its format. It may also be just another checkpoint, so it replaces
  /// no file unless companions do.
  void plan_lone_file(Part& part) {
    const ModelFolder& model = *whole_.origin.model_folder;
    if (is_same_file(model.place, *plan_.to)) return;
    const bool is_replaced = std::any_of(model.replaced.begin(), model.replaced.end(),
                                         [&](const Component& each) { return each.name == part.name; });
    const auto leave_out = [&](std::string detail) { report_.losses.push_back({LossKind::files, std::move(detail)}); };
    if (part.problem && !part.is_of_unknown_format()) return leave_out(part.problem->what());
    if (model.is_mean && part.checkpoint && !is_replaced)
      return leave_out(text("left out {}, which the inputs do not have alike", quote(part.name)));
    const bool must_change =
        part.checkpoint && (options_.cast || is_replaced || !part.checkpoint->origin.bases.empty());
    if (!must_change || part.files.size() > 1 || !part.checkpoint) return plan_copy(part, plan_.companions);
    if ((*plan_.to / part.name).exists() && !options_.replace_companions)
      return leave_out(text("kept the existing {}", quote((*plan_.to / part.name).label())));
    add_component({part.name, std::move(*part.checkpoint)}, false);
  }

  void plan_copy(const Part& part, std::vector<std::string>& copies) {
    for (const FolderFile& file : part.shares_main_files ? parts_.front().files : std::vector<FolderFile>())
      copies.push_back(file.name);
    if (part.problem && !part.is_of_unknown_format()) {
      // A component that is missing was never there to be carried.
      if (part.is_checkpoint && !options_.salvage) throw Error(*part.problem);
      report_.losses.push_back({LossKind::files, part.problem->what()});
      return;
    }
    if (part.checkpoint && !part.checkpoint->origin.bases.empty()) {
      report_.losses.push_back(
          {LossKind::files, text("left out {}, since a copy would lack its base", quote(part.name))});
      return;
    }
    for (const FolderFile& file : part.files) copies.push_back(file.name);
  }

  void add_component(Component component, bool is_folder) {
    ConvertOptions own = options_;
    own.like.clear();
    if (has_main()) {
      own.set.clear();
      own.unset.clear();
    }
    own.save.keep_precision.clear();
    for (const Tensor& tensor : component.checkpoint.tensors()) {
      if (matches_any_glob(options_.save.keep_precision, path_below(component.name, tensor.name)))
        own.save.keep_precision.push_back(tensor.name);
    }
    if (!own.save.base.empty()) {
      own.save.base /= component.name;
      if (!locate(own.save.base).exists()) own.save.base.clear();
    }
    // Of the modules that sentence-transformers lists, only a transformer can load shards.
    if (own.shard_bytes && !plan_.from.folder.is_nowhere() && (plan_.from.folder / module_list_name).is_file() &&
        text_under(component.checkpoint.origin.config.get(), "model_type").empty()) {
      own.shard_bytes.reset();
    }
    if (!is_folder) {
      own = {.format = component.checkpoint.origin.format,
             .save = {.rounding = own.save.rounding,
                      .keep_precision = own.save.keep_precision,
                      .overwrite = own.save.overwrite,
                      .sync = own.save.sync,
                      .threads = own.save.threads},
             .cast = own.cast,
             .strict = own.strict,
             .allow = own.allow,
             .check = own.check,
             .dry_run = own.dry_run,
             .salvage = own.salvage};
    }
    report_.components.push_back(component.name);
    const Location output = *plan_.to / (is_folder ? component.name + "/" : component.name);
    const WeightsOutput& weights =
        plan_.weights.emplace_back(component.name, std::move(component.checkpoint), output, std::move(own));
    if (is_folder) plan_config(weights);
  }

  [[nodiscard]] std::vector<ConfigEdit> edits_for(const WeightsOutput& weights, const Value& config) {
    const Checkpoint& checkpoint = weights.checkpoint();
    std::vector<ConfigEdit> edits = checkpoint.origin.config_edits;
    const std::optional<DType> dtype =
        options_.cast || options_.like.empty() ? options_.cast : find_main_float_dtype(checkpoint);
    for (ConfigEdit& edit : dtype ? dtype_edits(config, *dtype) : std::vector<ConfigEdit>())
      edits.push_back(std::move(edit));
    if (!weights.destination().is_named_by_config) edits.push_back({{std::string(weights_key)}});
    for (std::size_t index = 0; index < options_.set_config.size(); ++index) {
      const Setting& setting = options_.set_config[index];
      const std::optional<std::string> key = path_from(weights.name(), setting.key);
      // The main part comes last, and gets the keys that no component has taken.
      if (key && used_settings_.insert(index).second)
        edits.push_back(edit_for_setting(config, {*key, setting.text}, report_.warnings));
    }
    return edits;
  }

  void plan_config(const WeightsOutput& weights) {
    if (plan_.from.folder.is_nowhere()) return;
    const std::string name = (Key(weights.name()) / config_name).generic_string();
    if (!(plan_.from / name).is_file()) return;
    Value config;
    try {
      config = read_json_file(plan_.from / name, {});
      if (config.get_if<Map>() == nullptr) in_file(name, [] { fail(ErrorCode::corrupt, "it is no JSON object"); });
    } catch (const Error& error) {
      if (!options_.set_config.empty() || error.code() == ErrorCode::io) throw;
      if (options_.cast || !weights.checkpoint().origin.config_edits.empty())
        report_.losses.push_back(
            {LossKind::files, text("the config is copied as it is, and may be untrue: {}", error.what())});
      return;
    }
    for (const std::string& change : apply_edits(config, edits_for(weights, config)))
      report_.config_changes.push_back(text("{}: {}", printable(name), change));
    warn_of_missing_layers(weights.checkpoint(), config, report_.warnings);
    plan_.configs.emplace(name, std::move(config));
  }

  Checkpoint whole_;
  const Location& output_;
  const ConvertOptions& options_;
  FolderPlan& plan_;
  ConvertReport& report_;
  std::vector<Part> parts_;
  /// Positions in ConvertOptions::set_config.
  std::set<std::size_t> used_settings_;
};

}  // namespace

void plan_folder(Checkpoint checkpoint, const Location& output, const ConvertOptions& options, FolderPlan& plan,
                 ConvertReport& report) {
  FolderPlanner(std::move(checkpoint), output, options, plan, report).run();
}

}  // namespace tensorctl
