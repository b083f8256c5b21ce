// Knows other formats, archives and failed downloads by their first bytes.
#include "formats/kit/diagnose.h"

#include <array>

#include "core/ascii.h"
#include "core/fail.h"
#include "formats/kit/file_names.h"

namespace tensorctl {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::size_t offset;
  std::string_view bytes;
  std::string_view verdict;
};

constexpr auto signatures = std::to_array<Signature>({
    {4, "ORTM", "an ONNX Runtime (.ort) model, an unsupported format; use the .onnx file that it was made from"},
    {0, "\0\0\x0e\x89"sv, "the weight file of a BigDL model; name the model, and this as its weights file"},
    {0, "lmgg", "a GGML file from before GGUF, an unsupported format"},
    {0, "tjgg", "a GGJT file from before GGUF, an unsupported format"},
    {0, "\x0c\xdb\x3a\x2a", "the manifest of an Orbax checkpoint; name its folder"},
    {0, "\x1f\x8b\x08", "compressed with gzip; unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"},
    {0, "\xfd\x37zXZ\0"sv, "compressed with xz; unpack it first"},
    {0, "BZh", "compressed with bzip2; unpack it first"},
    {0, "7z\xbc\xaf", "a 7-Zip archive; unpack it first"},
    {257, "ustar", "a tar archive; unpack it first"},
});

bool is_plain_text(std::string_view head) {
  // The last few bytes may be a character that the end of the head cut in two.
  for (std::string_view rest = head; rest.size() > 3 || (!rest.empty() && head.size() < 4096);) {
    const std::optional<char32_t> character = take_code_point(rest);
    if (!character || (*character < U' ' && *character != U'\n' && *character != U'\r' && *character != U'\t'))
      return false;
  }
  return true;
}

void fail_if_download_mishap(std::string_view head) {
  const std::string content = lower_case(without_leading_space(head));
  if (content.starts_with("version https://git-lfs") || content.starts_with("version https://hawser")) {
    fail(ErrorCode::corrupt, "this is a Git LFS pointer, not the file itself; fetch it with \"git lfs pull\"");
  }
  if (content.starts_with("/annex/objects/")) {
    fail(ErrorCode::corrupt, "this is a git-annex pointer, not the file itself; fetch it with \"git annex get\"");
  }
  if (content.starts_with('<') &&
      (content.find("<html") != std::string::npos || content.find("<!doctype html") != std::string::npos ||
       content.find("<body") != std::string::npos)) {
    fail(ErrorCode::corrupt, "this is an HTML page, not a checkpoint (a download that saved an error or login page?)");
  }
}

}  // namespace

void fail_unrecognised(const Input& input, NameKind promised) {
  const std::string_view head = input.head;
  if (head.empty()) fail(ErrorCode::corrupt, "the file is empty (a full disk, or a download that never started?)");
  fail_if_download_mishap(head);
  for (const Signature& signature : signatures) {
    if (head.size() > signature.offset && head.substr(signature.offset).starts_with(signature.bytes)) {
      fail(ErrorCode::unsupported, "this is {}", signature.verdict);
    }
  }

  if (promised == NameKind::side_file) {
    fail(ErrorCode::unsupported, "this is a side file, which holds only raw values; name the model that it belongs to");
  }

  // Under a name that promises a format we read, anything else is damage.
  const ErrorCode code =
      promised == NameKind::weights || promised == NameKind::exported ? ErrorCode::corrupt : ErrorCode::unsupported;
  if (is_plain_text(head)) {
    const std::string_view start = without_leading_space(head);
    fail(code, "this is text, not a checkpoint{}; it starts with \"{}\"",
         code == ErrorCode::corrupt ? " (a download that saved an error message?)" : "",
         printable(start.substr(0, start.find_first_of("\r\n")), 80));
  }
  if (head.size() <= 8)
    fail(code, "the file has only {}, too short for a checkpoint (incomplete download?)",
         count_text(head.size(), "byte"));
  if (head.find_first_not_of('\0') == std::string_view::npos) {
    fail(code, "the file starts with nothing but zeros (incomplete download, or a crash while it was written?)");
  }
  fail(code, "unknown format{}: the file starts with \"{}\"", code == ErrorCode::corrupt ? ", or a damaged header" : "",
       printable(head.substr(0, 12)));
}

}  // namespace tensorctl
