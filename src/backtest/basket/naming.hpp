#pragma once

#include <string>

#include "headroom/message.hpp"

namespace headroom::backtest {

/// Runs the work, and puts the symbol, unless it is empty, before the message of an error in the input.
auto naming(const std::string& symbol, const auto& work) {
  const std::string prefix = symbol.empty() ? "" : symbol + ": ";
  try {
    return work();
  } catch (const OptionError& error) {
    Message message = error.message();
    message.parts.emplace(message.parts.begin(), prefix);
    throw OptionError(message);
  } catch (const InputError& error) {
    throw InputError(prefix + error.what());
  } catch (const NoAnswerError& error) {
    throw NoAnswerError(prefix + error.what());
  }
}

}  // namespace headroom::backtest
