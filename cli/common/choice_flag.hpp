#pragma once

#include <CLI/CLI.hpp>
#include <map>
#include <string>
#include <vector>

namespace headroom::cli {

/// A flag that takes one of some words.
template <class Choice>
CLI::Option* add_choice(CLI::App& command, const std::string& flag, Choice& target, const std::string& help,
                        const std::map<std::string, Choice>& choices) {
  std::vector<std::string> names;
  for (const auto& choice : choices) names.push_back(choice.first);
  const auto store = [&target, choices](const std::string& name) { target = choices.at(name); };
  return command.add_option_function<std::string>(flag, store, help)->check(CLI::IsMember(names));
}

/// The same for an enum that base/choices.hpp has words for. Those before `first` are only defaults.
template <class Choice>
void add_named_choice(CLI::App& command, const std::string& flag, Choice& target, const std::string& help,
                      std::size_t first = 0) {
  std::map<std::string, Choice> choices;
  for (const auto names = choice_names(target); first < names.size(); ++first)
    choices.emplace(names[first], static_cast<Choice>(first));
  add_choice(command, flag, target, help, choices);
}

}  // namespace headroom::cli
