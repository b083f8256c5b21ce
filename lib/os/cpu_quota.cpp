// Reads the cgroup files.
#include "os/cpu_quota.h"

#include <algorithm>
#include <cmath>
#include <fstream>

namespace tensorctl {
namespace {

/// Without a limit, version 2 has the word "max" for its quota, and version 1 has -1.
double quota_in(const std::string& folder, bool is_version_2) {
  double quota = 0;
  double period = 0;
  if (is_version_2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else if (std::ifstream(folder + "/cpu.cfs_quota_us") >> quota) {
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::ceil(quota / period) : INFINITY;
}

}  // namespace

std::optional<unsigned> cpu_quota(const std::string& root) {
  double tightest = INFINITY;
  std::ifstream groups(root + "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (is_version_2 ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu");
    // A container may have its own group mounted at the top, so folders that are not there are passed over.
    for (;; path.erase(path.rfind('/'))) {
      tightest = std::min(tightest, quota_in(mount + path, is_version_2));
      if (path.find('/') == std::string::npos) break;
    }
  }
  if (tightest > 1e6) return std::nullopt;
  return static_cast<unsigned>(tightest);
}

}  // namespace tensorctl
