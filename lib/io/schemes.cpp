// The table of URL schemes.
#include "io/schemes.h"

#include <algorithm>
#include <array>

#include "core/ascii.h"
#include "io/hub/hub_store.h"
#include "io/remote/web_store.h"
#include "io/s3/s3_store.h"
#include "tensorctl/outputs.h"

namespace tensorctl {
namespace {

struct Scheme {
  std::string_view start;
  Location (*locate)(std::string_view url);
};

constexpr auto schemes = std::to_array<Scheme>({
    {"http://", remote::locate_on_web},
    {"https://", remote::locate_on_web},
    {"hf://", hub::locate_on_hub},
    {"s3://", s3::locate_in_bucket},
    {"gs://", s3::locate_in_bucket},
});

const Scheme* find_scheme(std::string_view given) {
  const auto* found = std::find_if(schemes.begin(), schemes.end(), [&](const Scheme& scheme) {
    return lower_case(given.substr(0, scheme.start.size())) == scheme.start;
  });
  return found == schemes.end() ? nullptr : found;
}

}  // namespace

bool is_url(std::string_view path) { return find_scheme(path) != nullptr; }

std::optional<Location> locate_url(std::string_view given) {
  const Scheme* scheme = find_scheme(given);
  return scheme != nullptr ? std::optional(scheme->locate(given)) : std::nullopt;
}

}  // namespace tensorctl
