#pragma once

#include <stdexcept>

#ifdef _WIN32
#define NOMINMAX 1
#include <windows.h>
#define EXPORTED __declspec(dllexport)
#else
#include <dlfcn.h>
#define EXPORTED [[gnu::visibility("default")]]
#endif

/// A shared library that is loaded at run time, and unloaded with this.
class Library {
public:
    explicit Library(const char* path) : handle_(open(path)) {
        if (handle_ == nullptr) {
            throw std::runtime_error("The library cannot be loaded");
        }
    }
    Library(const Library&) = delete;
    Library& operator=(const Library&) = delete;
    ~Library() { close(); }

    /// The value of an `EXPORTED` variable.
    template <class T>
    [[nodiscard]] T get(const char* name) const {
        return *static_cast<T*>(find(name));
    }

private:
#ifdef _WIN32
    static HMODULE open(const char* path) { return LoadLibraryA(path); }
    void* find(const char* name) const { return reinterpret_cast<void*>(GetProcAddress(handle_, name)); }
    void close() const { FreeLibrary(handle_); }

    HMODULE handle_;
#else
    static void* open(const char* path) { return dlopen(path, RTLD_NOW | RTLD_LOCAL); }
    void* find(const char* name) const { return dlsym(handle_, name); }
    void close() const { dlclose(handle_); }

    void* handle_;
#endif
};
