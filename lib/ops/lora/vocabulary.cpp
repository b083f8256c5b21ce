// The names and keys by which transformers knows embeddings, heads and tokenizers.
#include "ops/lora/vocabulary.h"

#include "core/fail.h"
#include "core/names.h"
#include "ops/folder/config_edits.h"
#include "ops/folder/settings.h"

namespace tensorctl::lora {
namespace {

bool ends_with_steps(const std::string& name, std::string_view steps) {
  return name.ends_with(steps) && (name.size() == steps.size() || name[name.size() - steps.size() - 1] == '.');
}

}  // namespace

bool is_output_embedding(const std::string& name) {
  return ends_with_steps(name, "lm_head.weight") || name == "lm_head.decoder.weight" ||
         name == "cls.predictions.decoder.weight" || name == "proj_out.weight" || name == "embed_out.weight";
}

std::string find_input_embedding(const Checkpoint& model) {
  for (const std::string_view steps :
       {"shared.weight", "embed_tokens.weight", "wte.weight", "word_embeddings.weight", "embed_in.weight"}) {
    std::vector<std::string> found;
    for (const Tensor& tensor : model.tensors()) {
      if (ends_with_steps(tensor.name, steps) && tensor.shape.size() == 2) found.push_back(tensor.name);
    }
    if (!found.empty()) return found.size() == 1 ? found.front() : "";
  }
  return {};
}

bool is_task_head(const std::string& name) {
  const std::string module = module_of(name);
  return module == "score" || module == "classifier" || module == "classifier.out_proj" || module == "classifier.1";
}

void set_in_config(Origin& origin, const std::string& key, const Value& value) {
  const SettingsView config(origin.config.get());
  const bool is_in_text_config = SettingsView(config.find("text_config")).find(key) != nullptr;
  std::vector<ConfigEdit> edits;
  if (is_in_text_config) edits.push_back({{"text_config", key}, value});
  if (!is_in_text_config || config.find(key) != nullptr) edits.push_back({{key}, value});
  edit_config(origin, edits);
}

void set_label_count(Origin& origin, std::int64_t count) {
  constexpr std::int64_t most_labels = 1 << 20;
  const SettingsView config(origin.config.get());
  const std::int64_t stated = config.is_set("id2label") ? std::ssize(config.under("id2label").entries()) : 2;
  if (stated == count) return;
  if (count > most_labels) fail(ErrorCode::limit, "its head has {} labels, above the limit of {}", count, most_labels);
  Map names;
  Map numbers;
  for (std::int64_t label = 0; label < count; ++label) {
    names.entries.push_back({std::to_string(label), text("LABEL_{}", label)});
    numbers.entries.push_back({text("LABEL_{}", label), label});
  }
  const std::vector<ConfigEdit> edits{
      {{"id2label"}, Value(std::move(names))}, {{"label2id"}, Value(std::move(numbers))}, {{"num_labels"}}};
  edit_config(origin, edits);
}

bool take_tokenizer(Origin& origin, const Location& folder) {
  if (!origin.model_folder || !(folder / "tokenizer_config.json").is_file()) return false;
  for (const std::string name :
       {"tokenizer_config.json", "tokenizer.json", "tokenizer.model", "special_tokens_map.json", "added_tokens.json",
        "vocab.json", "vocab.txt", "merges.txt", "spiece.model", "chat_template.jinja"}) {
    if ((folder / name).is_file()) {
      origin.new_companions.push_back({.path = (folder / name).label(), .store = folder.store()});
    } else if (name == "tokenizer.json" || name == "added_tokens.json") {
      // The base's would hide the new tokens.
      origin.obsolete_companions.push_back(name);
    }
  }
  return true;
}

}  // namespace tensorctl::lora
