// What can be tested of the remote stores without a server. The rest is in tests/peers/test_remote_*.py.
#include "core/checked.h"
#include "io/http/digests.h"
#include "io/http/documents.h"
#include "io/http/settings.h"
#include "io/hub/hub_settings.h"
#include "io/s3/upload.h"
#include "support/support.h"
#include "tensorctl/outputs.h"

namespace tensorctl::testing {
namespace {

constexpr std::uint64_t one_mib = 1 << 20;

TEST_CASE("upload: 10,000 parts hold 5 TiB, whatever size was expected") {
  constexpr std::uint64_t largest = 5 * one_mib * one_mib;
  for (const std::uint64_t expected : {std::uint64_t{0}, 100 * one_mib, 40'000 * one_mib, 900'000 * one_mib, largest}) {
    CAPTURE(expected);
    std::uint64_t parts = 0;
    bool are_allowed = true;
    bool are_equal_while_expected = true;
    for (std::uint64_t sent = 0; sent < largest; ++parts) {
      const std::uint64_t next = s3::next_part_bytes(parts, sent, expected);
      are_allowed = are_allowed && next >= 5 * one_mib && next <= 5120 * one_mib;
      if (sent <= expected && next != s3::next_part_bytes(0, 0, expected)) are_equal_while_expected = false;
      sent += next;
    }
    CHECK(parts <= 10'000);
    CHECK(are_allowed);
    CHECK(are_equal_while_expected);
  }
}

TEST_CASE("url: references resolve, and secrets are taken out") {
  const http::Url from = http::parse_url("HTTPS://me:pw@Host:443/a/b/c d?x=%2f#end").value_or(http::Url());
  CHECK(from.whole() == "https://host/a/b/c%20d?x=%2f");
  const auto resolved = [&](std::string_view reference) {
    return http::resolve_reference(from, reference).value_or(http::Url{.scheme = "none"}).whole();
  };
  CHECK(resolved("../d?to=http://x") == "https://host/a/d?to=http://x");
  CHECK(resolved("/d") == "https://host/d");
  CHECK(resolved("//other:8/d") == "https://other:8/d");
  CHECK(resolved("file:///etc/passwd") == "none://");
  CHECK(http::percent_decoded("%41%zz%4") == "A%zz%4");
  CHECK(without_secrets("\"https://a:b@c/d@e?f\" and HTTP://g?h, i?j") == "\"https://c/d@e\" and HTTP://g i?j");
}

TEST_CASE("hub: an address has a type, a revision and a path") {
  const hub::Address address("hf://datasets/me/set@refs/convert/parquet/a/b");
  CHECK(address.type == "datasets");
  CHECK(address.repository == "me/set");
  CHECK(address.revision == "refs/convert/parquet");
  CHECK(address.path == "a/b");
  CHECK(hub::Address("hf://me/model@v%2F1").revision == "v/1");
  for (const char* url : {"hf://", "hf://me", "hf://../x", "hf://me/model@", "hf://me/model@..%2F..%2Ftoken"})
    CHECK(error_of([&] { static_cast<void>(hub::Address(url)); }).code() == ErrorCode::invalid_argument);
}

TEST_CASE("documents: entities, times and a git hash") {
  CHECK(http::xml_text("<A><B>&#34;x&amp;lt;&#x41;&#;</B></A>", "B") == "\"x&lt;A&#;");
  CHECK(http::parse_time("2001-09-09T01:46:40.123Z") == 1'000'000'000);
  CHECK(http::parse_time("2001-09-09T03:46:40+02:00") == 1'000'000'000);
  CHECK(http::parse_time("Sun, 09 Sep 2001 01:46:40 GMT") == 1'000'000'000);
  CHECK(http::parse_time("soon") == 0);
  const std::string empty_blob = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";
  CHECK(http::FileHasher(empty_blob, 0).digest() == empty_blob);
}

}  // namespace
}  // namespace tensorctl::testing
