// tests/process/ reads items across shared libraries.

#include <queuemgr/detail/platform/type_id.hpp>

#include <support/catch.hpp>

using queuemgr::detail::platform::type_id;
using queuemgr::detail::platform::TypeId;

TEST_CASE("Types with one spelling are told apart within a program") {
    const TypeId* earlier = nullptr;
    {
        struct Local {};
        earlier = &type_id<Local>;
        CHECK(*earlier == type_id<Local>);
    }
    {
        struct Local {};
        CHECK(*earlier != type_id<Local>);
    }
    const auto first = [] {};
    const auto second = [] {};
    CHECK(type_id<decltype(first)> != type_id<decltype(second)>);
}
