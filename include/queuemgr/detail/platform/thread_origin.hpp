#pragma once

// A thread inherits its affinity, signal mask, priority and more from whichever thread starts it, and a pool
// grows from inside `send`. ThreadOrigin makes late workers resemble the thread that made the pool instead.

#include <queuemgr/detail/platform/cpu_set.hpp>
#include <queuemgr/detail/platform/signal_mask.hpp>
#include <queuemgr/detail/platform/thread_scheduling.hpp>

#include <algorithm>
#include <atomic>

namespace queuemgr::detail::platform {

/// The starter takes on the origin's `Setting` for the time of the start, and the worker inherits it.
template <class Setting>
class SettingOrigin {
public:
    class Starting {
    public:
        explicit Starting(const SettingOrigin& origin) noexcept
            : changed_(own_ != origin.setting_ && origin.setting_.set()) {}
        Starting(const Starting&) = delete;
        Starting& operator=(const Starting&) = delete;
        ~Starting() { static_cast<void>(changed_ && own_.set()); }

    private:
        Setting own_ = Setting::get();
        bool changed_;
    };

    void use_process() noexcept { setting_ = Setting::of_process(); }

private:
    Setting setting_ = Setting::get();
};

template <class... Settings>
struct SettingsOrigin : SettingOrigin<Settings>... {
    struct Starting : SettingOrigin<Settings>::Starting... {
        explicit Starting(const SettingsOrigin& origin) noexcept
            : SettingOrigin<Settings>::Starting(origin)... {}
    };

    void use_process() noexcept { (SettingOrigin<Settings>::use_process(), ...); }
};

#ifdef __linux__

struct Affinity {
    CpuSet cpus;

    [[nodiscard]] static Affinity get() noexcept { return {CpuSet::of_thread()}; }
    [[nodiscard]] static Affinity of_process() noexcept { return {CpuSet::of_thread(::getpid())}; }
    [[nodiscard]] bool set() const noexcept { return cpus.apply(); }
    bool operator==(const Affinity&) const = default;
};

using LentOrigin = SettingsOrigin<Affinity, FloatingPoint, TimerSlack, IoPriority>;

/// Any thread may lower its priority, but raising it takes a privilege. So a starter below the origin tries
/// to rise for the time of the start; and a worker that has inherited more than the origin's gives that up
/// itself.
class SchedulingOrigin {
public:
    using Inherited = Scheduling;

    class Starting {
    public:
        explicit Starting(const SchedulingOrigin& origin) noexcept {
            if (own_.inherited().rank() > origin.scheduling_.rank()) {
                origin.scheduling_.set(own_);
                lent_ = Scheduling::get();
            }
            priority_deficit = std::max(lent_.inherited().rank() - origin.scheduling_.rank(), 0);
        }
        Starting(const Starting&) = delete;
        Starting& operator=(const Starting&) = delete;
        ~Starting() { own_.set(lent_); }

        [[nodiscard]] Inherited inherited() const noexcept { return lent_.inherited(); }

        int priority_deficit = 0;

    private:
        Scheduling own_ = Scheduling::get();
        Scheduling lent_ = own_;
    };

    /// What the thread policy has set stays.
    void adopt(const Inherited& inherited) const noexcept {
        if (inherited != scheduling_ && !priority_was_chosen() && Scheduling::get() == inherited) {
            scheduling_.set(inherited);
        }
    }

    void use_process() noexcept { scheduling_ = Scheduling::get(::getpid()).inherited(); }

private:
    Scheduling scheduling_ = Scheduling::get().inherited();
};

#else

using LentOrigin = SettingsOrigin<FloatingPoint>;

struct SchedulingOrigin {
    struct Inherited {};

    struct Starting {
        explicit Starting(const SchedulingOrigin& /*origin*/) noexcept {}
        [[nodiscard]] static Inherited inherited() noexcept { return {}; }

        int priority_deficit = 0;
    };

    void adopt(const Inherited& /*inherited*/) const noexcept {}
    void use_process() noexcept {}
};

#endif

#ifndef _WIN32

/// The starter blocks the origin's signals too for the time of the start, so the worker never receives one.
///
/// It cannot open those that only it blocks, or it might receive them itself. The worker inherits them, and
/// opens them in `adopt`, unless the thread policy has replaced the mask in between. To tell, the starter
/// marks the mask in a way that no program would: SIGFPE blocked while SIGILL is open. What a policy adds to
/// the mask stays, with one exception that cannot be seen: a signal that a starter blocked before any worker
/// showed it to be the policy's.
class SignalOrigin {
public:
    class Starting {
    public:
        explicit Starting(const SignalOrigin& origin) noexcept : lent_(origin.lend(own_)) {
            if (lent_ != own_) {
                set_blocked_signals(lent_);
            }
        }
        Starting(const Starting&) = delete;
        Starting& operator=(const Starting&) = delete;
        ~Starting() {
            if (lent_ != own_) {
                set_blocked_signals(own_);
            }
        }

    private:
        Signals own_ = blocked_signals();
        Signals lent_;
    };

    void adopt() const noexcept {
        Signals mask = blocked_signals();
        if ((mask & mark_bits) == mark) {
            const Signals unwanted = from_starters_.load(relaxed) & ~from_policy_.load(relaxed);
            mask = (mask & ~unwanted & ~mark_bits) | (blocked_ & mark_bits);
            set_blocked_signals(mask);
        }
        from_policy_.fetch_or(mask & ~blocked_, relaxed);
    }

private:
    static constexpr Signals mark = signal_bit(SIGFPE);
    static constexpr Signals mark_bits = mark | signal_bit(SIGILL);
    // Starting a thread orders the starter's write before that thread's read, which is all that is needed.
    static constexpr std::memory_order relaxed = std::memory_order_relaxed;

    /// The mask under which a thread that blocks `own` starts a worker.
    [[nodiscard]] Signals lend(Signals own) const noexcept {
        const Signals surplus = own & ~blocked_;
        if (surplus == 0) {
            return blocked_;
        }
        from_starters_.fetch_or(surplus, relaxed);
        return ((own | blocked_) & ~mark_bits) | mark;
    }

    Signals blocked_ = blocked_signals();
    mutable std::atomic<Signals> from_starters_{0}; ///< Blocked by some starter, but not by the origin.
    mutable std::atomic<Signals> from_policy_{0};   ///< Seen to be blocked by the thread policy.
};

#else

struct SignalOrigin {
    struct Starting {
        explicit Starting(const SignalOrigin& /*origin*/) noexcept {}
    };
    void adopt() const noexcept {}
};

#endif

/// The settings of the thread that constructs it, to be passed on to workers.
class ThreadOrigin {
public:
    using Inherited = SchedulingOrigin::Inherited;

    /// Held by the starting thread around the start of a worker.
    class Starting {
    public:
        [[gnu::cold, gnu::noinline]] explicit Starting(const ThreadOrigin& origin) noexcept
            : lent_(origin.lent_), signals_(origin.signals_), scheduling_(origin.scheduling_) {}
        Starting(const Starting&) = delete;
        Starting& operator=(const Starting&) = delete;
        [[gnu::cold, gnu::noinline]] ~Starting() = default;

        [[nodiscard]] Inherited inherited() const noexcept { return scheduling_.inherited(); }

        /// How far the new thread's priority will stay below the origin's; 0 if not at all.
        [[nodiscard]] int priority_deficit() const noexcept { return scheduling_.priority_deficit; }

    private:
        LentOrigin::Starting lent_;
        SignalOrigin::Starting signals_;
        SchedulingOrigin::Starting scheduling_;
    };

    /// For workers that belong to no one thread: all settings but the signal mask become the main thread's,
    /// or else the defaults. Call it before any start.
    void use_process() noexcept {
        lent_.use_process();
        scheduling_.use_process();
    }

    /// That of a thread which the calling one would start.
    [[nodiscard]] int priority_deficit() const noexcept {
        return SchedulingOrigin::Starting(scheduling_).priority_deficit;
    }

    /// Called by the new thread as it enters the worker's main.
    void adopt(const Inherited& inherited) const noexcept {
        signals_.adopt();
        scheduling_.adopt(inherited);
    }

private:
    LentOrigin lent_;
    SignalOrigin signals_;
    SchedulingOrigin scheduling_;
};

} // namespace queuemgr::detail::platform
