#pragma once

// The item types of a loaded library and its host, which both include this.

#include <queuemgr/stage_item.hpp>

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

struct Order {
    int number = 0;
};

struct Zone { // Named to look like the mangling of a local class.
    int number = 0;
};

namespace {

struct Private {
    int number = 0;
};

[[maybe_unused]] const auto closure = [] {};
[[maybe_unused]] const struct {
    int number = 0;
} unnamed;

[[maybe_unused]] auto make_local() {
    struct Local {
        int number = 0;
    };
    return Local{};
}

int private_number = 0;

} // namespace

[[maybe_unused]] static auto make_in_static_function() {
    struct Zoned {
        int number = 0;
    };
    return Zoned{};
}

template <int* Address>
struct At {};

using MakeItems = std::vector<queuemgr::StageItem> (*)();

template <class... Types>
struct TypeList {
    /// One item of each type.
    static std::vector<queuemgr::StageItem> items() {
        std::vector<queuemgr::StageItem> boxes;
        (boxes.push_back(item<Types>()), ...);
        return boxes;
    }

    /// A '1' for each type that `item` can be read as, and a '0' for each other.
    static std::string matches(const queuemgr::StageItem& item) {
        return {(item.get_if<Types>() != nullptr ? '1' : '0')...};
    }

private:
    template <class T>
    static queuemgr::StageItem item() {
        auto box = std::make_unique<queuemgr::detail::StageBoxOf<T>>();
        box->item.emplace(T{});
        box->has_item = true;
        return queuemgr::StageItem(std::move(box));
    }
};

/// The same types in every library.
using SharedTypes = TypeList<int, unsigned, int*, const int*, Order, Zone, std::string, std::vector<Order>,
                             std::vector<Zone>, std::array<std::string, 2>, std::function<void(int)>>;

/// Spelled the same in every library, but different in each.
using PrivateTypes = TypeList<Private, std::vector<Private>, std::remove_const_t<decltype(closure)>,
                              std::remove_const_t<decltype(unnamed)>, At<&private_number>
#if defined(__cpp_rtti) || !defined(__clang__) // Else nothing shows that a class is local.
                              ,
                              decltype(make_local()), decltype(make_in_static_function())
#endif
                              >;
