#pragma once

// Tells whether two types are the same, also across shared libraries and without RTTI.
//
// Within one module (the program, a shared library or a DLL) an address stands for each type. Modules need
// not share those addresses, so between them the names decide, but only for a type whose name is its own: one
// with external linkage.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <typeinfo>

namespace queuemgr::detail::platform {

/// What the compiler's spelling of a type tells about it.
struct Spelling {
    std::uint64_t hash = 0;
    bool is_local = false; ///< Another type may be spelled the same.

    /// With `text` appended, by the FNV-1a hash.
    [[nodiscard]] constexpr Spelling operator+(std::string_view text) const noexcept {
        // How GCC, Clang and MSVC write anonymous namespaces, lambdas, unnamed types, the function around a
        // local class, and an address as a template argument.
        constexpr std::string_view marks[] = {"{anonymous}", "(anonymous ", "<lambda(",  "(lambda ",
                                              " <lambda_",   "<unnamed ",   "(unnamed ", "`",
                                              "<unnamed-",   ")::",         " const::",  " volatile::",
                                              "&::",         "(& ",         "<&",        ", &"};
        Spelling sum = *this;
        for (const char letter : text) {
            sum.hash = (sum.hash ^ static_cast<unsigned char>(letter)) * prime;
        }
        for (const std::string_view mark : marks) {
            sum.is_local = sum.is_local || text.find(mark) != std::string_view::npos;
        }
        return sum;
    }

    [[nodiscard]] constexpr Spelling operator+(std::uint64_t number) const noexcept {
        return {(hash ^ number) * prime, is_local};
    }

    [[nodiscard]] constexpr Spelling operator+(Spelling part) const noexcept {
        return {(*this + part.hash).hash, is_local || part.is_local};
    }

    static constexpr std::uint64_t prime = 0x100000001b3;
};

template <class T>
[[nodiscard]] constexpr const char* type_signature() noexcept {
#ifdef __GNUC__
    return __PRETTY_FUNCTION__;
#else
    return __FUNCSIG__;
#endif
}

template <template <class...> class Template>
[[nodiscard]] constexpr const char* template_signature() noexcept {
#ifdef __GNUC__
    return __PRETTY_FUNCTION__;
#else
    return __FUNCSIG__;
#endif
}

/// Templates are taken apart: GCC writes or omits default arguments, as the file first happened to name them.
template <class T>
struct SpellingOf {
    static constexpr Spelling value = Spelling() + type_signature<T>();
};

template <template <class...> class Template, class... Arguments>
struct SpellingOf<Template<Arguments...>> {
    static constexpr Spelling value =
        ((Spelling() + template_signature<Template>()) + ... + SpellingOf<Arguments>::value);
};

template <class T, std::size_t Size>
struct SpellingOf<std::array<T, Size>> {
    static constexpr Spelling value = SpellingOf<T>::value + "array" + std::uint64_t{Size};
};

template <class T>
struct SpellingOf<const T> {
    static constexpr Spelling value = SpellingOf<T>::value + "const";
};

template <class T>
struct SpellingOf<T*> {
    static constexpr Spelling value = SpellingOf<T>::value + "*";
};

/// Its address stands for the module.
#ifndef _WIN32
[[gnu::visibility("hidden")]]
#endif
inline char this_module = 0;

struct TypeId {
    const char* module_tag;
    Spelling spelling;
    std::size_t size;
    std::size_t alignment;
    const std::type_info* rtti; ///< Null in a build without it.
    const char* signature;      ///< Set if `rtti` is.

    [[nodiscard]] bool operator==(const TypeId& other) const noexcept {
        if (module_tag == other.module_tag) {
            return this == &other;
        }
        if (is_local() || other.is_local() || size != other.size || alignment != other.alignment) {
            return false;
        }
        // Unlike spellings, mangled names agree between compilers.
        return rtti != nullptr && other.rtti != nullptr ? std::string_view(rtti->name()) == other.rtti->name()
                                                        : spelling.hash == other.spelling.hash;
    }

private:
    /// Clang spells a local class without its function, but mangles it with a 'Z' that no identifier
    /// explains.
    [[nodiscard]] bool is_local() const noexcept {
        const auto count = [](std::string_view text) { return std::count(text.begin(), text.end(), 'Z'); };
        return spelling.is_local || (rtti != nullptr && count(rtti->name()) > count(signature));
    }
};

/// Not const, so that no linker folds two into one. The RTTI is a pointer's, which keeps `T`'s qualifiers.
template <class T>
[[gnu::visibility("default")]] inline constinit TypeId type_id{&this_module, SpellingOf<T>::value, sizeof(T),
                                                               alignof(T),
#ifdef __cpp_rtti
                                                               &typeid(T*),  type_signature<T>()
#else
    nullptr,      nullptr
#endif
};

} // namespace queuemgr::detail::platform
