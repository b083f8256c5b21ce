// Pins the revision at the first reply, takes files from the local cache where it can, and renews signed URLs.
#include "io/hub/hub_store.h"

#include "core/fail.h"
#include "io/http/documents.h"
#include "io/hub/hub_settings.h"
#include "io/local/local_store.h"
#include "io/read_hints.h"
#include "io/remote/remote_file.h"
#include "io/transaction.h"

namespace tensorctl::hub {
namespace {

using remote::Entry;
using remote::Listing;

constexpr int most_hops_on_hub = 5;
constexpr int most_pages = 2000;

/// Empty for anything else, such as the stars that a gated repository shows to strangers.
std::string as_digest(std::string_view spelled) {
  if (spelled.starts_with("W/")) spelled.remove_prefix(2);
  if (spelled.size() >= 2 && spelled.front() == '"') spelled = spelled.substr(1, spelled.size() - 2);
  const bool is_digest = http::is_hex(spelled, http::sha256_digits) || http::is_hex(spelled, http::sha1_digits);
  return is_digest ? std::string(spelled) : std::string();
}

std::optional<http::Url> find_next_page(const http::Reply& reply) {
  const std::string link = reply.header("link");
  const std::size_t relation = link.find("rel=\"next\"");
  const std::size_t start = link.rfind('<', relation);
  if (relation == std::string::npos || start == std::string::npos) return std::nullopt;
  return http::resolve_reference(reply.url, link.substr(start + 1, link.find('>', start) - start - 1));
}

class HubStore final : public remote::RemoteStore {
 public:
  HubStore(const Address& address, const http::Environment& environment)
      : RemoteStore(address.prefix, http::Settings(environment)), address_(address), hub_(environment, address) {
    if (http::is_hex(address.revision, http::sha1_digits)) commit_ = address.revision;
  }

  [[nodiscard]] http::Reply get(const std::string& name, http::Request request) const override {
    for (bool is_renewed = false;; is_renewed = true) {
      if (!find_source(name)) {
        http::Reply resolved = resolve(name, commit());
        if (!resolved.is_success() && !resolved.is_redirect()) return resolved;
      }
      const std::optional<http::Url> source = find_source(name);
      if (!source) continue;
      http::Reply reply = http::exchange_following(authorised(request, *source), session().settings());
      const bool may_have_expired =
          reply.status == 400 || reply.status == 401 || reply.status == 403 || reply.status == 410;
      if (!may_have_expired || is_renewed) return reply;
      const std::lock_guard lock(sources_mutex_);
      // Another thread may have renewed it already.
      if (const auto known = sources_.find(name); known != sources_.end() && known->second.whole() == source->whole())
        sources_.erase(known);
    }
  }

  [[nodiscard]] Error refusal(const http::Reply& reply) const override {
    const std::string code = reply.header("x-error-code");
    const std::string_view log_in = hub_.token.empty()
                                        ? "log in with `hf auth login`, or set HF_TOKEN"
                                        : "use a token that may read it, in HF_TOKEN or by `hf auth login`";
    if (code == "GatedRepo") {
      const std::string page = hub_.endpoint.origin() + repository_path();
      return {ErrorCode::io,
              text("the repository is gated: accept its terms at {}, and {} ({})", page, log_in, http::describe(reply)),
              EACCES};
    }
    // Without a token, the hub does not let on whether a private repository exists.
    if (code == "RepoNotFound" || (reply.status == 401 && reply.url.origin() == hub_.endpoint.origin())) {
      return {ErrorCode::not_found,
              text("there is no such repository, or it is private: then {} ({})", log_in, http::describe(reply)),
              ENOENT};
    }
    if (code == "RevisionNotFound")
      return {ErrorCode::not_found, text("the repository has no revision {}", quote(address_.revision)), ENOENT};
    return http::refusal_error(reply);
  }

 private:
  [[nodiscard]] std::string repository_path() const {
    return text("{}/{}{}", hub_.endpoint.path, address_.type == "models" ? "" : address_.type + "/",
                address_.repository);
  }

  [[nodiscard]] http::Url url_with(std::string path, std::string query = {}) const {
    return {
        .scheme = hub_.endpoint.scheme, .host = hub_.endpoint.host, .path = std::move(path), .query = std::move(query)};
  }

  [[nodiscard]] http::Url api_url(std::string_view tail, std::string query = {}) const {
    return url_with(text("{}/api/{}/{}/{}", hub_.endpoint.path, address_.type, address_.repository, tail),
                    std::move(query));
  }

  [[nodiscard]] http::Request authorised(http::Request request, const http::Url& url) const {
    request.url = url;
    if (!hub_.token.empty() && url.origin() == hub_.endpoint.origin())
      request.headers["authorization"] = "Bearer " + hub_.token;
    return request;
  }

  [[nodiscard]] http::Reply ask(const http::Url& url) const {
    return session().insist([&] { return http::exchange_following(authorised({}, url), session().settings()); });
  }

  [[nodiscard]] std::optional<http::Url> find_source(const std::string& name) const {
    const std::lock_guard lock(sources_mutex_);
    const auto found = sources_.find(name);
    return found == sources_.end() ? std::nullopt : std::optional(found->second);
  }

  /// The hub's own reply, which has the digest. It is asked without a range, or the signed URL would serve only that.
  [[nodiscard]] http::Reply resolve(const std::string& name, const std::string& revision) const {
    http::Url url = url_with(
        text("{}/resolve/{}/{}", repository_path(), http::percent_encoded(revision), http::percent_encoded(name, "/")));
    for (int hops = 0;; ++hops) {
      http::Reply reply = http::exchange(authorised({.method = "HEAD"}, url), session().settings());
      if (reply.is_redirect()) url = http::redirect_target(reply);
      const bool is_final = url.origin() != hub_.endpoint.origin() || reply.headers.contains("x-linked-size");
      if (reply.is_redirect() && !is_final && hops < most_hops_on_hub) continue;
      // A URL with a branch in it would follow that branch.
      if ((reply.is_success() || reply.is_redirect()) && http::is_hex(revision, http::sha1_digits)) {
        const std::lock_guard lock(sources_mutex_);
        sources_[name] = url;
      }
      return reply;
    }
  }

  /// Finds the commit the first time. `name` is a file that may tell it where a mirror has no API.
  std::string commit(const std::string& name = {}) const {
    const std::lock_guard lock(commit_mutex_);
    if (!commit_.empty()) return commit_;
    std::string found;
    if (hub_.is_offline) {
      found = http::trimmed(http::read_settings_file(hub_.cache + "/refs/" + address_.revision).value_or(""));
      if (!http::is_hex(found, http::sha1_digits)) throw not_cached();
      return commit_ = found;
    }
    if (!name.empty())
      found = session().insist([&] { return resolve(name, address_.revision); }).header("x-repo-commit");
    if (!http::is_hex(found, http::sha1_digits)) {
      const http::Reply reply = ask(api_url("revision/" + http::percent_encoded(address_.revision)));
      if (!reply.is_success()) throw refusal(reply);
      found = http::json_fields(reply.body)["sha"];
    }
    if (!http::is_hex(found, http::sha1_digits))
      throw Error(ErrorCode::io, hub_.endpoint.host + " does not say which commit this is", network_error_number);
    return commit_ = found;
  }

  [[nodiscard]] Error not_cached() const {
    return {ErrorCode::not_found, text("it is not in the cache {}, and HF_HUB_OFFLINE is set", quote(hub_.cache)),
            ENOENT};
  }

  [[nodiscard]] Location in_snapshot(const std::string& name) const {
    return {local_store(), text("{}/snapshots/{}/{}", hub_.cache, commit(), name)};
  }

  /// A file in a snapshot is a link to a blob that is named by its digest.
  [[nodiscard]] Entry cached_entry(const std::string& name) const {
    const Location place = in_snapshot(name);
    const FileStatus status = place.stat();
    if (status.kind == FileKind::folder) return {.kind = FileKind::folder};
    if (status.kind != FileKind::file) return {.problem = not_cached()};
    return {.kind = FileKind::file,
            .byte_size = status.byte_size,
            .digest = as_digest(place.store()->find_link_target(place.key()).value_or("").filename().string())};
  }

  [[nodiscard]] Entry look_up(const std::string& name) const override {
    try {
      const std::string pinned = commit(name);
      if (hub_.is_offline) return cached_entry(name);
      const http::Reply reply = session().insist([&] { return resolve(name, pinned); });
      if (!reply.is_success() && !reply.is_redirect()) throw refusal(reply);
      const std::string linked = reply.header("x-linked-etag");
      const std::string digest = as_digest(linked.empty() ? reply.header("etag") : linked);
      std::optional<std::uint64_t> byte_size = http::parse_count(reply.header("x-linked-size"));
      if (!byte_size && reply.is_success()) byte_size = http::parse_count(reply.header("content-length"));
      Entry entry =
          byte_size ? Entry{.kind = FileKind::file, .byte_size = *byte_size} : remote::probe_file(*this, name);
      entry.digest = digest;
      return entry;
    } catch (const Error& error) {
      if (is_network_error(error)) throw;
      return {.kind = error.code() == ErrorCode::not_found ? FileKind::missing : FileKind::unknown, .problem = error};
    }
  }

  void read_listing(const std::string& folder, const std::function<bool(Listing)>& take) const override {
    Listing listing;
    if (hub_.is_offline) {
      const Location place = in_snapshot(folder);
      if (!place.is_folder()) throw not_cached();
      for (const std::string& name : place.list()) {
        Entry entry = cached_entry((Key(folder) / name).string());
        if (!entry.problem) listing.emplace(name, std::move(entry));
      }
    } else {
      const std::lock_guard lock(tree_mutex_);
      const std::string start = folder.empty() ? "" : folder + "/";
      if (!tree_start_ || !start.starts_with(*tree_start_)) read_tree(folder);
      for (auto file = tree_.lower_bound(start); file != tree_.end() && file->first.starts_with(start); ++file) {
        const std::size_t end = file->first.find('/', start.size());
        listing.emplace(file->first.substr(start.size(), end - start.size()),
                        end == std::string::npos ? file->second : Entry{.kind = FileKind::folder});
      }
    }
    take(std::move(listing));
  }

  /// All files below the folder at once, since calls of the API are rationed.
  void read_tree(const std::string& folder) const {
    const std::string below = folder.empty() ? "" : "/" + http::percent_encoded(folder, "/");
    std::optional<http::Url> page = api_url(text("tree/{}{}", commit(), below), "recursive=true&expand=false");
    for (int pages = 0; page; ++pages) {
      if (pages == most_pages) fail(ErrorCode::limit, "the repository's listing has more than {} pages", most_pages);
      const http::Reply reply = ask(*page);
      if (reply.status == 404 && !folder.empty() && pages == 0) {
        if (reply.header("x-error-code") == "EntryNotFound") return;
        // A mirror may have only the listing of the whole repository.
        return read_tree("");
      }
      if (!reply.is_success()) throw refusal(reply);
      const bool is_list = http::for_each_json_object(reply.body, [&](http::JsonFields fields) {
        const std::optional<std::uint64_t> byte_size = http::parse_count(fields["size"]);
        if (fields["type"] != "file" || !byte_size) return;
        // The git hash of a large file is that of its pointer.
        const bool is_large = fields.contains("lfs.oid") || fields.contains("lfs.size");
        tree_[fields["path"]] = {
            .kind = FileKind::file, .byte_size = *byte_size, .digest = as_digest(fields[is_large ? "lfs.oid" : "oid"])};
      });
      if (!is_list)
        throw Error(ErrorCode::io, reply.url.host + " did not answer with a list of files", network_error_number);
      page = find_next_page(reply);
    }
    tree_start_ = folder.empty() ? "" : folder + "/";
  }

  [[nodiscard]] StoragePtr open_entry(const std::string& name, const Entry& entry) const override {
    for (const Location& copy : {in_snapshot(name), Location(local_store(), hub_.cache + "/blobs/" + entry.digest)}) {
      if (const FileStatus status = copy.stat(); status.kind == FileKind::file && status.byte_size == entry.byte_size)
        return copy.open();
    }
    if (hub_.is_offline) throw not_cached();
    return RemoteStore::open_entry(name, entry);
  }

  [[nodiscard]] std::unique_ptr<Transaction> begin(const TransactionOptions& /*options*/) const override {
    fail(ErrorCode::unsupported, "cannot write to the hub; write to a folder, and send that with `hf upload`");
  }

  Address address_;
  HubSettings hub_;

  mutable std::mutex commit_mutex_;
  mutable std::string commit_;
  /// Where the bytes of each file are served.
  mutable std::mutex sources_mutex_;
  mutable std::map<std::string, http::Url> sources_;
  /// Files by their whole paths. It has all that start with `tree_start_`.
  mutable std::mutex tree_mutex_;
  mutable Listing tree_;
  mutable std::optional<std::string> tree_start_;
};

}  // namespace

Location locate_on_hub(std::string_view url) {
  const Address address(url);
  return std::make_shared<HubStore>(address, http::Environment::of_process())->at(address.path);
}

bool is_on_hub(const Location& place) { return dynamic_cast<const HubStore*>(place.store().get()) != nullptr; }

std::string find_digest(const Location& file) {
  const auto* store = dynamic_cast<const HubStore*>(file.store().get());
  return store != nullptr ? store->entry_of(file.key()).digest : std::string();
}

std::function<void()> find_digest_check(const Location& file) {
  std::string digest = find_digest(file);
  if (digest.empty()) return {};
  return [bytes = file.open(), digest = std::move(digest)] {
    if (const auto* far = dynamic_cast<const remote::RemoteFile*>(bytes.get())) return far->check_digest();
    http::FileHasher hasher(digest, bytes->size());
    remote::read_to_end(bytes, 0, [&](Bytes piece) { hasher.add(piece); });
    try {
      hasher.require_match();
    } catch (const Error& error) {
      fail(error.code(), "{} (this is the copy in the local hub cache)", error.detail());
    }
  };
}

}  // namespace tensorctl::hub
