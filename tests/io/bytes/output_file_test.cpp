#include "io/bytes/output_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <grp.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cstdint>

#include "io/stored/checkpoint_file.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace headroom::io {
namespace {

namespace fs = std::filesystem;
using test::contents_of;

constexpr uid_t kGuest = 4321;
constexpr uid_t kOwner = 1234;
constexpr const char* kAccessList = "system.posix_acl_access";

void save(const fs::path& path, std::string_view text = "new") {
  OutputFile file(path);
  file.write(text);
  file.commit();
}

struct stat status_of(const fs::path& path) {
  struct stat status{};
  stat(path.c_str(), &status);
  return status;
}

std::string attribute_of(const fs::path& path, const char* name) {
  std::string value(256, '\0');
  value.resize(std::max<ssize_t>(0, getxattr(path.c_str(), name, value.data(), value.size())));
  return value;
}

/// Permissions do not bind root, so another user saves. Whether that ends with an error that has `cause`, or
/// with none if it is empty.
bool guest_saves(const fs::path& path, std::string_view cause = "") {
  const pid_t child = fork();
  if (child == 0) {
    if (setgroups(0, nullptr) != 0 || setgid(kGuest) != 0 || setuid(kGuest) != 0) _exit(2);
    try {
      cause.empty() ? save(path) : require_writable(path);
      _exit(cause.empty() ? 0 : 1);
    } catch (const InputError& error) {
      _exit(!cause.empty() && std::string_view(error.what()).ends_with(cause) ? 0 : 1);
    }
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

class Output : public testing::Test {
 protected:
  void TearDown() override {
    for (const auto& entry : fs::directory_iterator(folder_)) EXPECT_NE(entry.path().extension(), ".tmp");
  }

  test::Scratch scratch_;
  fs::path path_ = scratch_.file("out", "the earlier text");
  fs::path folder_ = path_.parent_path();
};

class OutputAmongUsers : public Output {
 protected:
  void SetUp() override {
    if (geteuid() != 0 || chown(path_.c_str(), kOwner, kGuest) != 0) GTEST_SKIP() << "this needs root";
    chmod(folder_.c_str(), 0777);
  }

  void expect_kept(mode_t mode) const {
    EXPECT_EQ(contents_of(path_), "new");
    EXPECT_EQ(status_of(path_).st_uid, kOwner);
    EXPECT_EQ(status_of(path_).st_gid, kGuest);
    EXPECT_EQ(status_of(path_).st_mode & ALLPERMS, mode);
  }
};

TEST_F(Output, AddsToAnOpenDescriptor) {
  const int log = open(path_.c_str(), O_WRONLY | O_APPEND);
  fs::create_symlink(fmt::format("/dev/fd/{}", log), scratch_.path("link"));
  save(fmt::format("/dev/fd/{}", log), " 1");
  save(fmt::format("/proc/self/fd/{}", log), " 2");
  save(fmt::format("/proc/thread-self/fd/{}", log), " 3");
  save(scratch_.path("link"), " 4");
  close(log);
  EXPECT_EQ(contents_of(path_), "the earlier text 1 2 3 4");
  EXPECT_ERROR(require_writable(scratch_.path("link")), InputError, "not open for writing");
}

TEST_F(Output, SharesTheDescriptorsPosition) {
  const int log = open(path_.c_str(), O_WRONLY | O_TRUNC);
  EXPECT_EQ(write(log, "a", 1), 1);
  save(fmt::format("/dev/fd/{}", log), "b");
  EXPECT_EQ(write(log, "c", 1), 1);
  close(log);
  EXPECT_EQ(contents_of(path_), "abc");
}

TEST_F(Output, SparesADescriptorThatIsOpenToRead) {
  const int input = open(path_.c_str(), O_RDONLY);
  EXPECT_ERROR(save(fmt::format("/dev/fd/{}", input)), InputError, "not open for writing");
  close(input);
}

TEST_F(Output, RefusesAReadOnlyFile) {
  chmod(path_.c_str(), 0444);
  EXPECT_ERROR(require_writable(path_), InputError, "the file is read-only");
  EXPECT_ERROR(CheckpointFile(path_), InputError, "the file is read-only");
  EXPECT_EQ(contents_of(path_), "the earlier text");
}

TEST_F(Output, FollowsDanglingLinks) {
  fs::create_directory(scratch_.path("inner"));
  fs::create_symlink("inner/second", scratch_.path("first"));
  fs::create_symlink("../target", scratch_.path("inner/second"));
  require_writable(scratch_.path("first"));
  EXPECT_FALSE(fs::exists(scratch_.path("target")));
  save(scratch_.path("first"));
  EXPECT_EQ(contents_of(scratch_.path("target")), "new");
  EXPECT_TRUE(fs::is_symlink(scratch_.path("first")));
  fs::create_symlink("loop", scratch_.path("loop"));
  EXPECT_ERROR(save(scratch_.path("loop")), InputError, "symbolic links");
}

TEST_F(Output, KeepsHardLinks) {
  fs::create_hard_link(path_, scratch_.path("twin"));
  OutputFile(path_).write("never finished");
  EXPECT_EQ(contents_of(path_), "the earlier text");
  for (const std::string& text : {std::string("short"), std::string(300'000, 'x'), std::string()}) {
    save(path_, text);
    EXPECT_EQ(contents_of(scratch_.path("twin")), text);
  }
}

TEST_F(Output, NeverShowsAPrivateFileToOthers) {
  chmod(path_.c_str(), 0600);
  const OutputFile file(path_);
  for (const auto& entry : fs::directory_iterator(folder_)) EXPECT_EQ(status_of(entry).st_mode & 077, 0);
}

TEST_F(Output, KeepsAttributesAndGainsNoAccessList) {
  // The kernel's form of u::rw-,u:4321:rw-,g::---,m::rw-,o::---.
  constexpr std::array<std::uint32_t, 11> kList{2,   0x60001, ~0U, 0x60002, kGuest, 4,
                                                ~0U, 0x60010, ~0U, 0x20,    ~0U};
  if (setxattr(folder_.c_str(), "system.posix_acl_default", kList.data(), sizeof kList, 0) != 0 ||
      setxattr(path_.c_str(), "user.note", "mine", 4, 0) != 0) {
    GTEST_SKIP() << "this file system has no attributes";
  }
  save(path_);
  EXPECT_EQ(attribute_of(path_, "user.note"), "mine");
  EXPECT_EQ(attribute_of(path_, kAccessList), "");
  ASSERT_EQ(setxattr(path_.c_str(), kAccessList, kList.data(), sizeof kList, 0), 0);
  const std::string list = attribute_of(path_, kAccessList);
  save(path_);
  EXPECT_EQ(attribute_of(path_, kAccessList), list);
}

TEST_F(OutputAmongUsers, RootKeepsTheOwner) {
  chmod(path_.c_str(), 0640);
  save(path_);
  expect_kept(0640);
}

TEST_F(OutputAmongUsers, RefusesAnothersFile) {
  chmod(path_.c_str(), 0644);
  EXPECT_TRUE(guest_saves(path_, "the file is another user's"));
  EXPECT_EQ(contents_of(path_), "the earlier text");
}

TEST_F(OutputAmongUsers, WritesASharedFileInAnyFolder) {
  chmod(path_.c_str(), 0660);
  for (const mode_t folder_mode : {0777, 01777, 0755}) {
    save(path_, "the earlier text");
    chmod(folder_.c_str(), folder_mode);
    EXPECT_TRUE(guest_saves(path_));
    expect_kept(0660);
  }
  EXPECT_TRUE(guest_saves(scratch_.path("other"), "Permission denied"));
}

}  // namespace
}  // namespace headroom::io
