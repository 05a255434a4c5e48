#pragma once

// The CPU quota that Linux control groups put on this process, as container runtimes and systemd set it.

#include <queuemgr/detail/util/exceptions.hpp>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

namespace queuemgr::detail::platform::cgroup {

inline constexpr std::size_t unlimited = SIZE_MAX;

[[nodiscard, gnu::cold, gnu::noinline]] inline std::string joined(Words words) {
    std::string text;
    append(text, words);
    return text;
}

/// The file's text; empty if it cannot be read.
[[nodiscard, gnu::cold, gnu::noinline]] inline std::string read_file(std::string_view directory,
                                                                     std::string_view name) {
    struct File {
        std::FILE* stream;
        ~File() { static_cast<void>(stream != nullptr && std::fclose(stream) == 0); }
    };
    const File file{std::fopen(joined({directory, name}).c_str(), "re")};
    std::string text;
    char block[1024];
    for (std::size_t size = sizeof(block); file.stream != nullptr && size == sizeof(block);) {
        size = std::fread(block, 1, sizeof(block), file.stream);
        append(text, {{block, size}});
    }
    return text;
}

/// Removes and returns the part of `text` before the first `separator`.
[[gnu::cold, gnu::noinline]] inline std::string_view cut(std::string_view& text, char separator) {
    const std::string_view head = text.substr(0, text.find(separator));
    text.remove_prefix(head.size() < text.size() ? head.size() + 1 : head.size());
    return head;
}

[[nodiscard, gnu::cold, gnu::noinline]] inline bool lists_cpu(std::string_view controllers) {
    while (!controllers.empty()) {
        if (cut(controllers, ',') == "cpu") {
            return true;
        }
    }
    return false;
}

/// A path from the mount table, which writes a space or a backslash as three octal digits, without a final
/// slash.
[[nodiscard, gnu::cold, gnu::noinline]] inline std::string mount_path(std::string_view field) {
    std::string path;
    for (std::size_t at = 0; at < field.size() && field != "/"; ++at) {
        char next = field[at];
        if (next == '\\' && at + 3 < field.size()) {
            next = static_cast<char>(((field[at + 1] & 7) << 6) | ((field[at + 2] & 7) << 3) |
                                     (field[at + 3] & 7));
            at += 3;
        }
        append(path, {{&next, 1}});
    }
    return path;
}

/// One group's quota in CPUs, rounded up. "max" (version 2) and -1 (version 1) mean none.
[[nodiscard, gnu::cold, gnu::noinline]] inline std::size_t quota_of(const std::string& group, bool version2) {
    std::string text = read_file(group, version2 ? "/cpu.max" : "/cpu.cfs_quota_us");
    if (!version2) {
        append(text, {" ", read_file(group, "/cpu.cfs_period_us")});
    }
    char* rest = nullptr;
    const long long quota = std::strtoll(text.c_str(), &rest, 10);
    const long long period = std::strtoll(rest, nullptr, 10);
    return quota > 0 && period > 0 ? static_cast<std::size_t>((quota - 1) / period) + 1 : unlimited;
}

/// This process's group, from the lines "id:controllers:path" of /proc/self/cgroup; empty if it has none.
[[nodiscard, gnu::cold, gnu::noinline]] inline std::string_view own_group(std::string_view groups,
                                                                          bool version2) {
    while (!groups.empty()) {
        std::string_view line = cut(groups, '\n');
        cut(line, ':');
        const std::string_view controllers = cut(line, ':');
        if (version2 ? controllers.empty() : lists_cpu(controllers)) {
            return line;
        }
    }
    return {};
}

/// The least quota among the process's group and its ancestors under one line of /proc/self/mountinfo:
/// "id parent device subtree mount-point options... - type source controllers".
[[nodiscard, gnu::cold, gnu::noinline]] inline std::size_t
quota_under(std::string_view mount, std::string_view groups, std::string_view root) {
    const std::size_t dash = mount.find(" - cgroup");
    if (dash == std::string_view::npos) {
        return unlimited;
    }
    std::string_view kind = mount.substr(dash + 3);
    const bool version2 = cut(kind, ' ') == "cgroup2";
    cut(kind, ' ');
    if (!version2 && !lists_cpu(kind)) {
        return unlimited;
    }
    for (int skipped = 0; skipped < 3; ++skipped) {
        cut(mount, ' ');
    }
    const std::string subtree = mount_path(cut(mount, ' '));
    std::string directory = joined({root, mount_path(cut(mount, ' '))});
    std::string_view below = own_group(groups, version2);
    // In a cgroup namespace, both paths begin with a "/.." for each level that they climb above its root.
    const std::string group = joined({below, "/"});
    if (below.empty() || !group.starts_with(joined({subtree, "/"})) ||
        group.starts_with(joined({subtree, "/../"}))) {
        return unlimited; // The mount shows another part of the hierarchy.
    }
    below.remove_prefix(subtree.size());
    std::size_t least = unlimited;
    do {
        append(directory, {cut(below, '/'), "/"});
        const std::size_t quota = quota_of(directory, version2);
        least = quota < least ? quota : least;
    } while (!below.empty());
    return least;
}

/// The CPUs' worth of time this process may use, or `unlimited`. `root` stands before every path that is
/// read.
[[nodiscard, gnu::cold, gnu::noinline]] inline std::size_t cpu_quota(std::string_view root) {
    const std::string groups = read_file(root, "/proc/self/cgroup");
    const std::string table = read_file(root, "/proc/self/mountinfo");
    std::size_t least = unlimited;
    for (std::string_view mounts = table; !mounts.empty();) {
        const std::size_t quota = quota_under(cut(mounts, '\n'), groups, root);
        least = quota < least ? quota : least;
    }
    return least;
}

} // namespace queuemgr::detail::platform::cgroup
