#pragma once

#ifndef _WIN32
#include <queuemgr/detail/util/exceptions.hpp>

#include <new>

#include <pthread.h>
#endif

namespace queuemgr::detail::platform {

/// While it lives, `in_child(owner)` runs in the child of every `fork`, before `fork` returns there.
///
/// Make it the owner's last member, so that it never sees a half-built owner. `in_child` runs on the child's
/// only thread. It may make new watches and destroy its own, but no other. `before` and `in_parent`, if
/// given, run around the fork in the parent, and must neither make nor destroy a watch.
class ForkWatch {
public:
    using Handler = void (*)(void*) noexcept;

    ForkWatch(const ForkWatch&) = delete;
    ForkWatch& operator=(const ForkWatch&) = delete;

#ifdef _WIN32
    ForkWatch(Handler /*in_child*/, void* /*owner*/, Handler /*before*/ = nullptr,
              Handler /*in_parent*/ = nullptr) noexcept {}
#else
    ForkWatch(Handler in_child, void* owner, Handler before = nullptr, Handler in_parent = nullptr)
        : before_(before), in_parent_(in_parent), in_child_(in_child), owner_(owner) {
        ::pthread_mutex_lock(&list_->mutex);
        next_ = list_->first;
        if (next_ != nullptr) {
            next_->link_ = &next_;
        }
        list_->first = this;
        ::pthread_mutex_unlock(&list_->mutex);
    }

    ~ForkWatch() {
        ::pthread_mutex_lock(&list_->mutex);
        *link_ = next_;
        if (next_ != nullptr) {
            next_->link_ = link_;
        }
        ::pthread_mutex_unlock(&list_->mutex);
    }

private:
    /// Has no destructor, so it outlasts every static watch.
    struct List {
        pthread_once_t once = PTHREAD_ONCE_INIT;
        bool installed = false;
        pthread_mutex_t mutex =
            PTHREAD_MUTEX_INITIALIZER; ///< Held across `fork`: the child gets a whole list.
        ForkWatch* first = nullptr;
    };

    // Unloading a shared library removes the handlers that it installed, so no other may rely on them. Hidden
    // visibility gives each library its own list and handlers, whatever flags it is built with.

    [[nodiscard, gnu::visibility("hidden")]] static List& local_list() noexcept {
        static constinit List list;
        return list;
    }

    [[nodiscard, gnu::visibility("hidden")]] static List& installed_list() {
        List& list = local_list();
        ::pthread_once(&list.once, install);
        if (!list.installed) {
            detail::raise(std::bad_alloc()); // The only way in which pthread_atfork fails.
        }
        return list;
    }

    [[gnu::visibility("hidden")]] static void install() noexcept {
        // A child that was forked midway through runs this again, and may already have the handlers.
        List& list = local_list();
        list.installed =
            list.installed || ::pthread_atfork(notify_before, notify_in_parent, notify_in_child) == 0;
    }

    [[gnu::visibility("hidden")]] static void notify_before() noexcept {
        ::pthread_mutex_lock(&local_list().mutex);
        notify(&ForkWatch::before_);
    }

    [[gnu::visibility("hidden")]] static void notify_in_parent() noexcept {
        notify(&ForkWatch::in_parent_);
        ::pthread_mutex_unlock(&local_list().mutex);
    }

    [[gnu::visibility("hidden")]] static void notify_in_child() noexcept {
        local_list().installed = true;
        ::pthread_mutex_unlock(&local_list().mutex);
        notify(&ForkWatch::in_child_);
    }

    [[gnu::visibility("hidden")]] static void notify(Handler ForkWatch::* which) noexcept {
        for (const ForkWatch* next = local_list().first; next != nullptr;) {
            const ForkWatch& watch = *next;
            next = watch.next_;
            if (const Handler handler = watch.*which) {
                handler(watch.owner_);
            }
        }
    }

    Handler before_;
    Handler in_parent_;
    Handler in_child_;
    void* owner_;
    List* list_ = &installed_list();
    ForkWatch** link_ =
        &list_->first; ///< The pointer that points here. Under the list's mutex, as is `next_`.
    ForkWatch* next_ = nullptr;
#endif
};

} // namespace queuemgr::detail::platform
