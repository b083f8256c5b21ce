// Passes the hints to remote stores.
#include "io/read_hints.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "io/remote/remote_store.h"
#include "pipeline/workers.h"

namespace tensorctl {
namespace {

// For the whole process, since the reads happen on the threads of a scan.
std::atomic<int> first_looks = 0;
std::atomic<int> whole_file_checks = 0;

const remote::RemoteStore* find_remote_store(const Location& place) {
  return dynamic_cast<const remote::RemoteStore*>(place.store().get());
}

}  // namespace

bool is_remote(const Location& place) { return find_remote_store(place) != nullptr; }

FileStatus fresh_stat(const Location& place) {
  const remote::RemoteStore* store = find_remote_store(place);
  return store != nullptr ? store->stat_afresh(place.key()) : place.stat();
}

void for_each_at_once(const Location& place, std::size_t count, const std::function<void(std::size_t)>& work) {
  const remote::RemoteStore* store = find_remote_store(place);
  Workers(store != nullptr ? store->session().settings().connections : 1).for_each(count, work);
}

std::vector<StoragePtr> open_ahead(std::span<const Location> files) {
  if (files.empty() || !is_remote(files.front())) return {};
  std::vector<StoragePtr> opened(std::min(files.size(), most_opened_ahead));
  for_each_at_once(files.front(), opened.size(), [&](std::size_t index) {
    try {
      const StoragePtr file = opened[index] = files[index].open();
      std::array<std::byte, 1> byte{};
      if (file->size() == 0) return;
      file->read(0, byte);
      file->read(file->size() - 1, byte);
    } catch (const Error&) {
      opened[index] = nullptr;
    }
  });
  return opened;
}

std::vector<StoragePtr> open_ahead(const Location& folder, std::span<const std::string> names) {
  if (!is_remote(folder)) return {};
  std::vector<Location> files;
  for (const std::string& name : names) {
    if (name.find('/') == std::string::npos && files.size() < most_opened_ahead) files.push_back(folder / name);
  }
  return open_ahead(files);
}

FirstLook::FirstLook() { ++first_looks; }
FirstLook::~FirstLook() { --first_looks; }
bool FirstLook::is_under_way() { return first_looks != 0; }

WholeFileCheck::WholeFileCheck() { ++whole_file_checks; }
WholeFileCheck::~WholeFileCheck() { --whole_file_checks; }
bool WholeFileCheck::is_under_way() { return whole_file_checks != 0; }

}  // namespace tensorctl
