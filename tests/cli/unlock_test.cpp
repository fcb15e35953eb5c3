#include <gmock/gmock.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "support/command.hpp"
#include "support/scratch.hpp"
#include "tools/unlock/chips.hpp"

namespace headroom::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class Unlock : public testing::Test {
 protected:
  Unlock() { put("proc/sys/kernel/osrelease", "6.8.0\n"); }

  void put(const std::string& name, const std::string& text) const {
    fs::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text;
  }

  void plug_in(const std::string& address, const std::string& id, const std::string& kind = "0x030000",
               const std::string& vendor = "0x10de") const {
    const std::string folder = "sys/bus/pci/devices/" + address;
    put(folder + "/vendor", vendor + '\n');
    put(folder + "/device", id + '\n');
    put(folder + "/class", kind + '\n');
    fs::create_symlink("../../drivers/nvidia", root_ / folder / "driver");
  }

  /// The made-up lister prints the image, which is its own listing.
  void install(const std::string& image) const {
    put("lib/modules/6.8.0/modules.dep", "kernel/a.ko:\nupdates/dkms/gpu_unlock.ko.zst:\n");
    put("lib/modules/6.8.0/build/Makefile", "");
    put("sys/module/gpu_unlock/refcnt", "0\n");
    put("usr/sbin/mkinitramfs", "");
    put("boot/initrd.img-6.8.0", image);
    fs::permissions(scratch_.file("lsinitramfs", "#!/bin/sh\ncat \"$1\"\n"), fs::perms::owner_all);
  }

  [[nodiscard]] Outcome run(const std::string& flag) const {
    return run_headroom({"unlock", "--root", root_, flag},
                        {"PATH=" + scratch_.path("").string() + ":/usr/bin:/bin"});
  }

  [[nodiscard]] nlohmann::json survey() const {
    const Outcome outcome = run("--json");
    EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
    return nlohmann::json::parse(outcome.out);
  }

 private:
  Scratch scratch_;
  fs::path root_ = scratch_.path("a root; $(false)");
};

TEST_F(Unlock, SaysSoWithoutACard) {
  plug_in("0000:00:02.0", "0x2204", "0x030000", "0x8086");
  const auto json = survey();
  EXPECT_TRUE(json["cards"].empty());
  EXPECT_TRUE(json["targets_line"].is_null());
  EXPECT_THAT(run("--quiet").out, HasSubstr("no NVIDIA card"));
}

TEST_F(Unlock, AimsAtTheGeForceCardsAmongSeveral) {
  plug_in("0000:41:00.0", "0x1e04");
  plug_in("0000:01:00.0", "0x2204");
  plug_in("0000:01:00.1", "0x1aef", "0x040300");
  plug_in("0000:21:00.0", "0x2235", "0x030200");
  const auto json = survey();
  ASSERT_EQ(json["cards"].size(), 3);
  EXPECT_EQ(json["cards"][0],
            nlohmann::json::parse(R"({"address": "0000:01:00.0", "pci_id": "10de:2204", "chip": "GA102",
      "eligibility": "eligible", "driver": "nvidia", "targeted": false, "rate_cap": "unknown",
      "evidence": "not measured, since this is not the running system"})"));
  EXPECT_EQ(json["cards"][1]["eligibility"], "professional");
  EXPECT_EQ(json["cards"][2]["eligibility"], "experimental");
  EXPECT_EQ(json["targets_line"], "gpu_unlock.targets=0000:01:00.0,0000:41:00.0");
  EXPECT_EQ(json["list_version"], "3.0.0");
  const std::string text = run("--quiet").out;
  EXPECT_THAT(text, HasSubstr("the list of gpu-unlock 3.0.0"));
  for (const char* said : {"headers are missing", "None of mkinitcpio", "not installed", "Hibernation"})
    EXPECT_THAT(text, HasSubstr(said));
}

TEST_F(Unlock, OffersNothingForAProfessionalCard) {
  plug_in("0000:01:00.0", "0x24b0");
  put("proc/cmdline", "gpu_unlock.targets=all\n");
  const auto json = survey();
  EXPECT_EQ(json["cards"][0]["targeted"], false);
  EXPECT_TRUE(json["targets_line"].is_null());
  EXPECT_TRUE(json["risks"].empty());
}

TEST_F(Unlock, FindsNothingAmissInAWholeSetUpAndStillClaimsNoVerdict) {
  plug_in("0000:0a:00.0", "0x2504");
  install("usr/lib/modules/6.8.0/updates/dkms/gpu_unlock.ko\n");
  for (const char* line : {"ro gpu_unlock.targets=all quiet\n", "gpu-unlock.targets=\"0000:0A:00.0\"",
                           "gpu_unlock.targets=x gpu_unlock.targets=all -- gpu_unlock.targets=y"}) {
    put("proc/cmdline", line);
    const auto json = survey();
    for (const char* state : {"installed", "loaded", "in_initramfs"}) EXPECT_EQ(json["module"][state], true);
    EXPECT_EQ(json["initramfs_tool"], "initramfs-tools");
    EXPECT_EQ(json["findings"], nlohmann::json::array()) << line;
    EXPECT_EQ(json["cards"][0]["targeted"], true);
    EXPECT_EQ(json["cards"][0]["rate_cap"], "unknown");
  }
}

TEST_F(Unlock, TellsAnImageWithoutTheModuleFromOneThatCannotBeListed) {
  plug_in("0000:01:00.0", "0x2204");
  install("usr/lib/modules/6.8.0/nvidia.ko\n");
  EXPECT_EQ(survey()["module"]["in_initramfs"], false);
  install("");
  EXPECT_TRUE(survey()["module"]["in_initramfs"].is_null());
}

TEST_F(Unlock, ExplainsEachMistypedTarget) {
  plug_in("0000:01:00.0", "0x2204");
  plug_in("0000:02:00.0", "0x2230");
  for (const auto& [line, advice] : {std::pair{"gpu_unlock.targets=01:00.0", "in full, as 0000:01:00.0"},
                                     {"gpu_unlock.targets=0000:01:00.1", "no NVIDIA card has that address"},
                                     {"gpu_unlock.targets=0000:02:00.0", "that card is professional"},
                                     {"gpu_unlock.targets=all,0000:02:00.0", "stands alone"},
                                     {"gpu_unlock.target=all", "is gpu_unlock.targets meant"},
                                     {"gpu_unlock.targets", "does not aim at 0000:01:00.0"}}) {
    put("proc/cmdline", line);
    const auto json = survey();
    EXPECT_EQ(json["cards"][0]["targeted"], false) << line;
    EXPECT_THAT(json["findings"].dump(), HasSubstr(advice));
  }
}

TEST(UnlockCommand, RunsOnThisSystemAndRefusesAMissingOne) {
  EXPECT_EQ(run_headroom({"unlock"}).exit_code, 0);
  EXPECT_EQ(run_headroom({"unlock", "--root", Scratch().path("none")}).exit_code, 2);
}

TEST(Chips, AreEligibleOnlyOnTheModulesList) {
  using tools::chip_of;
  for (const unsigned id : {0x2230, 0x223f, 0x2438, 0x24b0, 0x24bb, 0x24fa, 0x2531, 0x2571, 0x2330, 0x20b2})
    EXPECT_EQ(chip_of(id).eligibility, tools::Eligibility::kProfessional) << std::hex << id;
  for (const unsigned id : {0x2203, 0x2414, 0x2480, 0x24bf, 0x24e0, 0x2501, 0x2684, 0x28e1, 0x20c2})
    EXPECT_EQ(chip_of(id).eligibility, tools::Eligibility::kEligible) << std::hex << id;
  for (const unsigned id : {0x2420, 0x2460, 0x2520, 0x2560, 0x2717, 0x2808, 0x2820, 0x1e90, 0x2b85})
    EXPECT_EQ(chip_of(id).eligibility, tools::Eligibility::kUnsupported) << std::hex << id;
  EXPECT_EQ(chip_of(0x2520).name, "GA106");
  EXPECT_EQ(chip_of(0x1b80).name, "unknown");
}

}  // namespace
}  // namespace headroom::test
