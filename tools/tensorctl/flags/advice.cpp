// The command's words for each remedy.
#include "flags/advice.h"

#include "tensorctl/outputs.h"
#include "tensorctl/text.h"

namespace tensorctl::cli {
namespace {

std::string advice_for(const Error& error) {
  switch (error.remedy()) {
    case Remedy::none: break;
    case Remedy::replace: return " (--force replaces it)";
    case Remedy::remove: return " (--force removes it)";
    case Remedy::allow: return std::string(" (--allow ").append(error.remedy_value()).append(" accepts this)");
    case Remedy::include: return " (pick tensors with --include)";
    case Remedy::exclude: return " (leave it out with --exclude)";
    case Remedy::rename:
      if (error.remedy_value().empty()) return " (change the name with --rename)";
      return " (--rename " + shell_word(error.remedy_value()) + " lines them up)";
    case Remedy::replace_tensors: return " (--replace-tensors takes the later one)";
    case Remedy::keep_precision: return " (leave the tensor as it is with --keep-precision)";
    case Remedy::cast: return " (--cast changes the dtype)";
    case Remedy::format: return " (use --to)";
    case Remedy::shard_size: return " (--shard-size sets the size of the parts)";
    case Remedy::weights_file: return " (name it with --weights-file)";
    case Remedy::moved_base: return " (--moved-base says where the right one is)";
    case Remedy::store_as: return " (--store-as f16 keeps it runnable at half the size; --allow graph drops the graph)";
  }
  const bool names_limit = error.code() == ErrorCode::limit && error.detail().find("max_") != std::string::npos;
  return names_limit ? "; --limit NAME=N raises a limit on reading" : "";
}

}  // namespace

std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char character : printable(text)) word += character == '\'' ? "'\\''" : std::string(1, character);
  return word + "'";
}

Error with_advice(const Error& error) {
  Error advised(error.code(), without_secrets(error.detail()) + advice_for(error), error.error_number());
  advised.add_file(without_secrets(error.file()));
  if (const std::optional<std::string>& tensor = error.tensor()) advised.add_tensor(*tensor);
  advised.set_remedy(error.remedy(), error.remedy_value());
  return advised;
}

}  // namespace tensorctl::cli
