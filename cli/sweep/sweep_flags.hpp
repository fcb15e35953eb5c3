// What `headroom sweep` is asked for.
#pragma once

#include <string>
#include <vector>

#include "common/command.hpp"
#include "headroom/cluster.hpp"
#include "headroom/io.hpp"
#include "headroom/trace.hpp"

namespace headroom::cli {

struct SweepFlags {
  std::vector<std::string> files;
  std::string strategy_name;
  std::string timeframe;
  Strategy own;
  std::vector<std::string> parameter_texts;
  std::string fee = "0";
  SweepOptions given;  ///< The fields that take their flag's value as it is.
  std::string windows_text;
  bool expanding = false;
  bool each = false;
  bool pool = false;
  std::vector<std::string> other_series;  ///< NAME=FILE
  std::string output;
  std::string trades;
  std::string equity;
  std::string returns;
  std::vector<std::string> pick_texts;
  std::vector<std::string> devices;
  std::vector<int> lanes;
  std::string shard;
  std::string resume;
  PriceOptions reading;
  CommonFlags common;

  void add_to(CLI::App& command);
  /// Those that `merge` has too. Its `files` are shards.
  void add_to_merge(CLI::App& command);

  /// Once they are parsed. Throws InputError for files that cannot be read or written as asked.
  void settle_files();
  /// The part of that for the files to write. `input` says what `files` are.
  void require_outputs(std::string_view input) const;

  /// One series, a basket, or with --each all the symbols. Every file is read before any is swept, so that a
  /// bad one costs no time.
  [[nodiscard]] std::vector<SymbolPrices> read() const;

  [[nodiscard]] Strategy strategy() const;
  [[nodiscard]] std::vector<Parameter> parameters() const;
  /// The parameters, narrowed by --pick.
  [[nodiscard]] std::vector<Parameter> picked(std::vector<Parameter> all) const;
  [[nodiscard]] SweepOptions options() const;
  [[nodiscard]] Spread spread() const;
  [[nodiscard]] Windows windows() const;
};

}  // namespace headroom::cli
