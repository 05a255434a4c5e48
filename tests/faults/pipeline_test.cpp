#include "injector.hpp"

#include <queuemgr/pipeline.hpp>

#include <support/catch.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

namespace qm = queuemgr;

namespace {

using Numbers = qm::Pipeline<int, int>;

std::vector<int> twice(int number) { return {number, number}; }

} // namespace

TEST_CASE("a pipeline loses no item and no place, whichever allocation fails", "[stages]") {
    const qm::Shutdown mode = GENERATE(qm::Shutdown::drain, qm::Shutdown::discard);
    faults::for_every_fault([mode] {
        std::optional<Numbers> pipeline;
        const qm::Options tight{.max_threads = 1, .capacity = 1};
        if (!faults::succeeds([&] {
                pipeline.emplace(qm::PipelineOptions{.ordered = true}, qm::flat_stage(twice, tight),
                                 qm::flat_stage(twice, tight));
            })) {
            return;
        }

        // An item is worth four results, and half as many after each stage.
        std::array<int, 3> owed{};
        const auto pay = [&](const qm::StageItem& item) {
            owed.at(static_cast<std::size_t>(item.get<int>())) -= item.stage_index() == 0 ? 4 : 2;
        };
        for (int number = 0; int& debt : owed) {
            debt = faults::succeeds([&] { pipeline->send(number++); }) ? 4 : 0;
        }
        while (!faults::succeeds([&] { std::ranges::for_each(pipeline->shutdown(mode), pay); })) {
        }
        faults::heal();

        int last = 0;
        for (const Numbers::Result& result : pipeline->results()) {
            const int number = result.ok() ? result.value() : result.item().get<int>();
            explore::require(std::exchange(last, number) <= number, "results stay in order");
            result.ok() ? void(--owed.at(static_cast<std::size_t>(number))) : pay(result.item());
        }
        explore::require(owed == std::array<int, 3>{}, "each accepted item is accounted for");
    });
}

TEST_CASE("send_from and branches lose no item and no place, whichever allocation fails", "[stages]") {
    faults::for_every_fault([] {
        std::optional<Numbers> pipeline;
        const auto same = [](int number) { return explore::point(), number; };
        const qm::Options tight{.max_threads = 1, .capacity = 1};
        if (!faults::succeeds([&] {
                pipeline.emplace(
                    qm::PipelineOptions{.ordered = true},
                    qm::route(same, qm::stage(same, tight), qm::branch(), qm::stage(same, tight)),
                    qm::stage(same, tight));
            })) {
            return;
        }
        int read = 0;
        pipeline->send_from([&] { return read < 3 ? std::optional(read++) : std::nullopt; });
        pipeline->close();
        int received = 0;
        for (const Numbers::Result& result : pipeline->results()) {
            explore::require((result.ok() ? result.value() : result.item().get<int>()) == received++,
                             "results stay in order");
        }
        explore::require(received == 3, "each item has a result");
    });
}
