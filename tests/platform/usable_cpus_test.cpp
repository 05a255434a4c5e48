#include <queuemgr/detail/platform/processor_groups.hpp>
#include <queuemgr/detail/platform/usable_cpus.hpp>

#include <support/catch.hpp>
#include <support/thread_state.hpp>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace platform = queuemgr::detail::platform;
using platform::cgroup::unlimited;

TEST_CASE("The usable CPUs are the lesser of affinity and quota, and at least 1") {
    CHECK(platform::usable_cpus(8, 3) == 3);
    CHECK(platform::usable_cpus(2, 3) == 2);
    CHECK(platform::usable_cpus(8, unlimited) == 8);
    CHECK(platform::usable_cpus(0, unlimited) == 1);
    CHECK(platform::usable_cpus() >= 1);
}

TEST_CASE("CPUs are counted and numbered through all processor groups") {
    constexpr std::uint64_t all = UINT64_MAX;
    platform::ProcessorGroups system{.groups = {{{64, all}, {48, all >> 16}, {8, 0xFF}}}, .current = 1};
    CHECK(system.allowed_cpus() == 48);
    system.threads_span_groups = true;
    CHECK(system.allowed_cpus() == 120);

    using Cpus = std::vector<std::size_t>;
    using platform::GroupMask;
    CHECK(system.affinity(Cpus{63}, 0) == GroupMask{0, std::uint64_t{1} << 63});
    CHECK(system.affinity(Cpus{64, 66}, 5) == GroupMask{1, 0b101});
    CHECK(system.affinity(Cpus{112, 120}, 1) == GroupMask{2, 1});
    CHECK(system.affinity(Cpus{120, SIZE_MAX}, 0).mask == 0);

    const Cpus spread{119, 0, 1, 1};
    CHECK(system.affinity(spread, 1) == GroupMask{0, 0b11});
    CHECK(system.affinity(spread, 2) == GroupMask{2, 0x80});
    CHECK(system.affinity(spread, 3) == GroupMask{0, 0b11});
    system.groups[0].allowed = 0;
    CHECK(system.affinity(spread, 0) == GroupMask{2, 0x80});
}

#ifdef _WIN32

TEST_CASE("The system's processor groups are found") {
    const platform::ProcessorGroups system = platform::processor_groups();
    CHECK(system.groups[system.current].allowed != 0);
    CHECK(system.allowed_cpus() == platform::allowed_cpus());
}

#endif

#ifdef __linux__

namespace {

/// A temporary directory that stands in for /proc and /sys.
class FakeSystem {
public:
    FakeSystem() { REQUIRE(mkdtemp(root_.data()) != nullptr); }
    ~FakeSystem() { std::filesystem::remove_all(root_); }

    void write(const std::string& path, const std::string& text) const {
        std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
        std::ofstream(root_ + path) << text << '\n';
    }

    void join(const std::string& groups, const std::string& mounts) const {
        write("/proc/self/cgroup", groups);
        write("/proc/self/mountinfo", "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n" + mounts);
    }

    void limit_v1(const std::string& group, const std::string& quota) const {
        write(group + "/cpu.cfs_quota_us", quota);
        write(group + "/cpu.cfs_period_us", "100000");
    }

    [[nodiscard]] std::size_t quota() const { return platform::cgroup::cpu_quota(root_); }

private:
    std::string root_ = std::filesystem::temp_directory_path() / "queuemgr-XXXXXX";
};

const std::string version2_mount = "30 22 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate";

} // namespace

TEST_CASE("The affinity is read anew on each call") {
    static_cast<void>(platform::usable_cpus());
    std::size_t pinned = 0;
    std::thread([&] {
        pin_this_thread(ThreadState().cpus.back());
        pinned = platform::usable_cpus();
    }).join();
    CHECK(pinned == 1);
    CHECK(platform::allowed_cpus() == ThreadState().cpus.size());
}

TEST_CASE_METHOD(FakeSystem, "A version 2 quota is rounded up, and nonsense is no quota") {
    CHECK(quota() == unlimited);
    join("0::/", version2_mount);
    const std::pair<const char*, std::size_t> cases[] = {
        {"200000 100000", 2},    {"200001 100000", 3},  {"1000 100000", 1}, {"max 100000", unlimited},
        {"100000 0", unlimited}, {"100000", unlimited}, {"", unlimited}};
    for (const auto& [text, cpus] : cases) {
        write("/cg/cpu.max", text);
        CHECK(quota() == cpus);
    }
}

TEST_CASE_METHOD(FakeSystem, "The least quota among a group and its ancestors counts") {
    join("0::/pods/pod:1/app", version2_mount);
    write("/cg/other/cpu.max", "100000 100000");
    write("/cg/pods/pod:1/app/cpu.max", "800000 100000");
    CHECK(quota() == 8);
    write("/cg/pods/pod:1/cpu.max", "max 100000");
    write("/cg/pods/cpu.max", "400000 100000");
    CHECK(quota() == 4);
}

TEST_CASE_METHOD(FakeSystem, "A version 1 quota is found beside other controllers and a version 2 mount") {
    join("5:cpuset:/wrong\n4:cpu,cpuacct:/job\n0::/job",
         version2_mount + "\n31 22 0:27 / /set rw - cgroup cgroup rw,cpuset" +
             "\n32 22 0:28 / /my\\040cpu rw - cgroup cgroup rw,cpu,cpuacct");
    limit_v1("/set/job", "100000");
    limit_v1("/my cpu/wrong", "100000");
    limit_v1("/my cpu", "-1");
    CHECK(quota() == unlimited);
    limit_v1("/my cpu/job", "250000");
    CHECK(quota() == 3);
}

TEST_CASE_METHOD(FakeSystem, "A container's mount shows only its own subtree") {
    const std::string mount = "32 22 0:28 /docker/abc /cpu ro - cgroup cgroup rw,cpu";
    limit_v1("/cpu", "200000");
    join("4:cpu:/docker/abc", mount);
    CHECK(quota() == 2);
    join("4:cpu:/docker/abcdef", mount);
    CHECK(quota() == unlimited);
}

TEST_CASE_METHOD(FakeSystem, "A group outside the mount takes no quota from it") {
    write("/cpu.max", "100000 100000");
    write("/cg/cpu.max", "200000 100000");
    for (const std::string group : {"0::/..", "0::/../", "0::/../..", "0::/../other", "4:memory:/"}) {
        CAPTURE(group);
        join(group, version2_mount);
        CHECK(quota() == unlimited);
    }
    join("0::/..hidden", version2_mount);
    CHECK(quota() == 2);
}

TEST_CASE_METHOD(FakeSystem, "A mount from above the namespace's root shows the groups below it") {
    const std::string mount = "30 22 0:26 /.. /cg rw - cgroup2 cgroup2 rw";
    write("/cg/cpu.max", "400000 100000");
    write("/cg/other/cpu.max", "300000 100000");
    join("0::/../other", mount);
    CHECK(quota() == 3);
    join("0::/../..", mount);
    CHECK(quota() == unlimited);
}

#endif
