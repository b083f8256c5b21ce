// What the code of a TorchScript archive declares. It is only searched as text.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <unordered_map>

namespace tensorctl::pytorch {

using StateNames = std::set<std::string, std::less<>>;

/// The record with the code of a class: "code/__torch__/a/b.py" for "__torch__.a.b.Net".
[[nodiscard]] std::string code_record_of(std::string_view class_name);

/// The parameters and buffers of each module class in one such record, by the last part of its name.
[[nodiscard]] std::unordered_map<std::string, StateNames> declared_state(std::string_view code);

}  // namespace tensorctl::pytorch
