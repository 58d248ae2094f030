/* The process's Python interpreter. Nothing here knows of Godot.
 *
 * Each operation takes bytes, and hands bytes to `reply` at most once. Any thread may call
 * `interpreter_invoke`; the caller runs the others one at a time, before it.
 */
#ifndef KOMPUTE_INTERPRETER_H
#define KOMPUTE_INTERPRETER_H

#include <stddef.h>

typedef struct {
    void (*write)(void *target, const char *bytes, size_t size);
    void *target;
} Reply;

typedef void Operation(const char *request, size_t size, Reply reply);

/* Adopts an interpreter that is already running. Replies with the reason if there is none. */
Operation interpreter_join;

/* Starts an interpreter. The request holds terminated strings: the executable and the home in
 * wchar_t, then in UTF-8 the paths of the libraries to open, of which libpython is the last. With an
 * empty home, Python reads the ._pth file named after the executable, which need not exist itself.
 * Replies with the reason on failure. */
Operation interpreter_launch;

/* Runs terminated Python source that defines `invoke`. Replies with the reason on failure. */
Operation interpreter_boot;

/* Replies with `invoke(request)`, or not at all if Python has no memory left for the call. */
Operation interpreter_invoke;

#endif
