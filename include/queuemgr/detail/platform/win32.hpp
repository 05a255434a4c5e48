#pragma once

// The few Windows calls that the library needs, declared here to keep the macros of <windows.h> out of users'
// code. The types match that header's exactly, so it may be included before or after this one.
#ifdef _WIN32

struct _FILETIME;
struct HINSTANCE__;

namespace queuemgr::detail::platform::win32 {

#ifdef _WIN64
using Mask = unsigned long long;
using Procedure = long long(__stdcall*)();
#else
using Mask = unsigned long;
using Procedure = int(__stdcall*)();
#endif

extern "C" {
__declspec(dllimport) int __stdcall CloseHandle(void*);
__declspec(dllimport) void* __stdcall GetCurrentProcess();
__declspec(dllimport) void* __stdcall GetCurrentThread();
__declspec(dllimport) unsigned long __stdcall GetLastError();
__declspec(dllimport) HINSTANCE__* __stdcall GetModuleHandleW(const wchar_t*);
__declspec(dllimport) Procedure __stdcall GetProcAddress(HINSTANCE__*, const char*);
__declspec(dllimport) int __stdcall GetProcessAffinityMask(void*, Mask*, Mask*);
__declspec(dllimport) int __stdcall GetThreadTimes(void*, _FILETIME*, _FILETIME*, _FILETIME*, _FILETIME*);
__declspec(dllimport) int __stdcall MultiByteToWideChar(unsigned, unsigned long, const char*, int, wchar_t*,
                                                        int);
__declspec(dllimport) int __stdcall SetThreadPriority(void*, int);
__declspec(dllimport) unsigned long __stdcall WaitForSingleObject(void*, unsigned long);
}

/// A function that import libraries lack, from a module that every process has loaded; null if it is absent.
template <class Pointer>
[[nodiscard]] Pointer find_function(const wchar_t* module_name, const char* name) noexcept {
    const Procedure found = GetProcAddress(GetModuleHandleW(module_name), name);
    return reinterpret_cast<Pointer>(reinterpret_cast<void (*)()>(found));
}

/// Calls a function that kernel32.dll has had since Windows 7. It is found by name, since no declaration
/// could match that of <windows.h> for every `_WIN32_WINNT`. The arguments must have the sizes of its
/// parameters.
template <class Result, class... Arguments>
Result call_kernel(const char* name, Arguments... arguments) noexcept {
    return find_function<Result(__stdcall*)(Arguments...)>(L"kernel32.dll", name)(arguments...);
}

} // namespace queuemgr::detail::platform::win32

#endif
