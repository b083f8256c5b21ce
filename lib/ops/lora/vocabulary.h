// The two ends of a language model, which may be one tensor, and the files that count its tokens and labels.
#pragma once

#include "io/location.h"
#include "tensorctl/checkpoint.h"

namespace tensorctl::lora {

/// By the names that transformers gives them.
[[nodiscard]] bool is_output_embedding(const std::string& name);
/// Empty unless the model has exactly one.
[[nodiscard]] std::string find_input_embedding(const Checkpoint& model);
/// True for the weight or bias of a head whose rows are labels.
[[nodiscard]] bool is_task_head(const std::string& name);

/// Sets a key in the config, or in its text_config if that has the key, or in both.
void set_in_config(Origin& origin, const std::string& key, const Value& value);
/// Gives the config as many labels, under the names that transformers makes up, unless it has that many.
void set_label_count(Origin& origin, std::int64_t count);
/// Makes the tokenizer in `folder` the model's own. False if it has none.
bool take_tokenizer(Origin& origin, const Location& folder);

}  // namespace tensorctl::lora
