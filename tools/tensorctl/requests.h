// What the command line asked for, and the functions that do it. Each returns the exit status.
#pragma once

#include <string>
#include <vector>

#include "tensorctl/convert.h"
#include "tensorctl/diff.h"
#include "tensorctl/error.h"
#include "tensorctl/load.h"
#include "tensorctl/quantized.h"
#include "tensorctl/run.h"
#include "tensorctl/selection.h"

namespace tensorctl::cli {

inline constexpr int exit_done = 0;
/// diff found a difference, verify damage or log a bad step, or one of them left data unread.
inline constexpr int exit_found = 1;
inline constexpr int exit_failed = 2;

struct CommonFlags {
  Selection selection;
  LoadOptions load;
  bool json = false;
  bool quiet = false;
  unsigned threads = 0;
  bool dequantize = false;

  /// Loads an input, and dequantizes it if that was asked for. The selection is left to the caller.
  [[nodiscard]] Checkpoint open(const std::string& path, const DequantizeOptions& options = {}) const {
    Checkpoint checkpoint = tensorctl::load(path, load);
    return dequantize ? tensorctl::dequantize(std::move(checkpoint), options) : std::move(checkpoint);
  }
};

struct InspectCommand {
  std::string input;
  bool hash = false;
  bool stats = false;
  bool tree = false;
  bool all = false;
  /// "text", "dot" or empty.
  std::string graph;
  std::string html;
};

struct ShowCommand {
  std::string input;
  std::string tensor;
  std::string slice;
  bool all = false;
};

struct ConvertCommand {
  std::string input;
  std::string output;
  ConvertOptions options;
  std::vector<std::string> with{};
  bool replaces_tensors = false;
  std::vector<std::string> adapters{};
  std::vector<double> strengths{};
};

struct AverageCommand {
  std::vector<std::string> inputs;
  std::vector<double> weights;
  std::string output;
  ConvertOptions options;
};

struct DiffCommand {
  std::string a;
  std::string b;
  DiffOptions options;
  bool all = false;
  std::string html;
};

struct VerifyCommand {
  std::vector<std::string> inputs;
  bool finite = false;
  std::string against;
  bool allow_unread = false;
};

struct LogCommand {
  std::string run;
  std::string html;
};

struct PruneCommand {
  std::string run;
  PruneOptions options;
};

int run(const InspectCommand& command, const CommonFlags& flags);
int run(const ShowCommand& command, const CommonFlags& flags);
int run(const ConvertCommand& command, const CommonFlags& flags);
int run(const AverageCommand& command, const CommonFlags& flags);
int run(const DiffCommand& command, const CommonFlags& flags);
int run(const VerifyCommand& command, const CommonFlags& flags);
int run(const LogCommand& command, const CommonFlags& flags);
int run(const PruneCommand& command, const CommonFlags& flags);

/// Parses the arguments after the program's name, and runs the command. Throws Error.
int run_command_line(std::vector<std::string> arguments);

}  // namespace tensorctl::cli
