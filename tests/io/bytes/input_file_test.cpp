#include "io/bytes/input_file.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <fstream>

#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace headroom::io {
namespace {

namespace fs = std::filesystem;

class MappedInput : public testing::Test {
 protected:
  static constexpr std::size_t kSize = 200'000;

  static std::size_t letters_in(const InputFile& file) {
    return while_unchanged(file, [&] { return std::ranges::count(file.bytes(), 'x'); });
  }

  test::Scratch scratch_;
  fs::path path_ = scratch_.file("input", std::string(kSize, 'x'));
};

TEST_F(MappedInput, SaysThatItWasCutShort) {
  const InputFile file(path_);
  for (const std::size_t size : {kSize - 1, kSize / 2, std::size_t{0}}) {
    fs::resize_file(path_, size);
    EXPECT_ERROR(letters_in(file), InputError, "input: the file was cut short");
  }
  EXPECT_ERROR(while_unchanged(file, [] { throw NoAnswerError("zeros"); }), InputError, "cut short");
  fs::resize_file(path_, 2 * kSize);
  EXPECT_ERROR(letters_in(file), InputError, "cut short");
}

TEST_F(MappedInput, SaysThatItWasRewritten) {
  fs::last_write_time(path_, fs::last_write_time(path_) - std::chrono::hours(1));
  const InputFile file(path_);
  std::ofstream(path_) << std::string(kSize, 'y');
  EXPECT_ERROR(letters_in(file), InputError, "input: the file was changed");
}

TEST_F(MappedInput, MayGrowOrBeReplaced) {
  const InputFile file(path_);
  std::ofstream(path_, std::ios::app) << "more";
  EXPECT_EQ(letters_in(file), kSize);
  fs::rename(scratch_.file("other", "short"), path_);
  EXPECT_EQ(letters_in(file), kSize);
}

TEST_F(MappedInput, LeavesTheSignalToTheProgram) {
  static volatile std::sig_atomic_t calls;
  calls = 0;
  struct sigaction own{};
  struct sigaction before{};
  own.sa_handler = [](int) { calls = calls + 1; };
  sigaction(SIGBUS, &own, &before);
  {
    const InputFile file(path_);
    std::raise(SIGBUS);
    EXPECT_EQ(calls, 1);
  }
  EXPECT_EQ(letters_in(InputFile(path_)), kSize);
  struct sigaction after{};
  sigaction(SIGBUS, &before, &after);
  EXPECT_EQ(after.sa_handler, own.sa_handler);
}

}  // namespace
}  // namespace headroom::io
