/* Opening shared libraries and finding their symbols, on each system. */
#ifndef KOMPUTE_LIBRARIES_H
#define KOMPUTE_LIBRARIES_H

#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
/* The Windows build links no C runtime of its own, and so has no headers. */
#define IMPORTED __declspec(dllimport)
IMPORTED void *GetCurrentProcess(void);
IMPORTED uint32_t GetLastError(void);
IMPORTED void *GetProcAddress(void *module, const char *name);
IMPORTED int K32EnumProcessModules(void *process, void **modules, uint32_t room, uint32_t *size);
IMPORTED void *LoadLibraryExW(const wchar_t *path, void *reserved, uint32_t flags);
IMPORTED int MultiByteToWideChar(uint32_t page, uint32_t flags, const char *, int, wchar_t *, int);
enum { CP_UTF8 = 65001, LOAD_WITH_ALTERED_SEARCH_PATH = 8, ROOM = 4096 };

int DllMainCRTStartup(void *module, uint32_t reason, void *reserved) {
    (void)module, (void)reason, (void)reserved;
    return 1;
}

static void *find_symbol(void *library, const char *name) { return GetProcAddress(library, name); }

static void *running_library(void) {
    static void *modules[ROOM];
    uint32_t size = 0;
    K32EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &size);
    for (size_t i = 0; i < size / sizeof *modules && i < ROOM; i++)
        if (find_symbol(modules[i], "Py_IsInitialized")) return modules[i];
    return NULL;
}

static void *open_library(const char *path, int is_global) {
    static wchar_t wide[ROOM];
    (void)is_global;
    if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, ROOM)) return NULL;
    return LoadLibraryExW(wide, NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
}

static const char *open_error(void) {
    static char text[] = "Windows could not load one of its DLLs: error 00000";
    uint32_t code = GetLastError();
    for (size_t place = 0; place < 5; place++, code /= 10)
        text[sizeof text - 2 - place] = (char)('0' + code % 10);
    return text;
}
#else
#include <dlfcn.h>

static void *find_symbol(void *library, const char *name) { return dlsym(library, name); }
static void *running_library(void) { return dlopen(NULL, RTLD_NOW); }

static void *open_library(const char *path, int is_global) {
    return dlopen(path, RTLD_NOW | (is_global ? RTLD_GLOBAL : RTLD_LOCAL));
}

static const char *open_error(void) { return dlerror(); }
#endif

#endif
