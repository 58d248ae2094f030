/* Python's functions are looked up by name in the stable ABI, so that one binary serves every
 * version from 3.11 on, and loads on a machine with no Python at all. */
#include "interpreter.h"

#include "libraries.h"

typedef struct PyObject PyObject;
enum { PY_FILE_INPUT = 257, MOST_KEPT_STATES = 8 };

#define PYTHON_FUNCTIONS(X)                                             \
    X(int, Py_IsInitialized, (void))                                    \
    X(void, Py_SetProgramName, (const wchar_t *))                       \
    X(void, Py_SetPythonHome, (const wchar_t *))                        \
    X(void, Py_InitializeEx, (int))                                     \
    X(void *, PyEval_SaveThread, (void))                                \
    X(int, PyGILState_Ensure, (void))                                   \
    X(void *, PyGILState_GetThisThreadState, (void))                    \
    X(void, PyGILState_Release, (int))                                  \
    X(PyObject *, Py_CompileString, (const char *, const char *, int))  \
    X(PyObject *, PyEval_EvalCode, (PyObject *, PyObject *, PyObject *)) \
    X(PyObject *, PyEval_GetBuiltins, (void))                           \
    X(PyObject *, PyDict_New, (void))                                   \
    X(int, PyDict_SetItemString, (PyObject *, const char *, PyObject *)) \
    X(PyObject *, PyMapping_GetItemString, (PyObject *, const char *))  \
    X(PyObject *, PyObject_CallFunctionObjArgs, (PyObject *, ...))      \
    X(PyObject *, PyObject_Str, (PyObject *))                           \
    X(const char *, PyUnicode_AsUTF8AndSize, (PyObject *, ptrdiff_t *)) \
    X(PyObject *, PyBytes_FromStringAndSize, (const char *, ptrdiff_t)) \
    X(int, PyBytes_AsStringAndSize, (PyObject *, char **, ptrdiff_t *)) \
    X(void, PyErr_Fetch, (PyObject **, PyObject **, PyObject **))       \
    X(void, PyErr_Clear, (void))                                        \
    X(void, Py_DecRef, (PyObject *))

#define DECLARE(result, name, parameters) static result(*name) parameters;
PYTHON_FUNCTIONS(DECLARE)

static int is_running;
static PyObject *invoke;

static void say(Reply reply, const char *text) {
    reply.write(reply.target, text, __builtin_strlen(text));
}

static int bind_functions(void *library) {
#define BIND(result, name, parameters) \
    if (!(name = (result(*) parameters)find_symbol(library, #name))) return 0;
    PYTHON_FUNCTIONS(BIND)
    return 1;
}

static void raise_flag(void *library, const char *name) {
    int *flag = find_symbol(library, name);
    if (flag) *flag = 1;
}

static void say_exception(Reply reply) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *text = value ? PyObject_Str(value) : NULL;
    const char *utf8 = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    say(reply, utf8 && *utf8 ? utf8 : "Python raised an exception with no message");
    PyErr_Clear();
    Py_DecRef(text);
    Py_DecRef(type);
    Py_DecRef(value);
    Py_DecRef(traceback);
}

void interpreter_join(const char *request, size_t size, Reply reply) {
    (void)request, (void)size;
    if (!is_running) {
        void *library = running_library();
        is_running = library && bind_functions(library) && Py_IsInitialized();
    }
    if (!is_running) say(reply, "no interpreter is running");
}

/* What follows the terminated wide string at `text`, or NULL if that does not end before `end`. */
static const wchar_t *after(const wchar_t *text, const char *end) {
    while (text && (const char *)(text + 1) < end)
        if (!*text++) return text;
    return NULL;
}

void interpreter_launch(const char *request, size_t size, Reply reply) {
    if (is_running) return say(reply, "an interpreter is already running");
    const char *end = request + size;
    const wchar_t *executable = (const wchar_t *)request, *home = after(executable, end);
    const char *path = (const char *)after(home, end);
    if (!path || end[-1]) return say(reply, "the request does not hold three terminated strings");

    void *library = NULL;
    for (const char *next; path < end; path = next) {
        next = path + __builtin_strlen(path) + 1;
        /* Extension modules expect Python's symbols to be global. */
        library = open_library(path, next == end);
        if (!library) return say(reply, open_error());
    }
    if (!bind_functions(library)) return say(reply, "its library lacks the stable ABI of 3.11");

    /* A PYTHONHOME meant for another program would end the game. */
    raise_flag(library, "Py_IgnoreEnvironmentFlag");
    /* Paths may be non-ASCII whatever the locale. */
    raise_flag(library, "Py_UTF8Mode");
    /* Python is never finalised, so nothing would flush its output. */
    raise_flag(library, "Py_UnbufferedStdioFlag");
    Py_SetProgramName(executable);
    if (*home)
        Py_SetPythonHome(home);
    else /* A game's folder may be signed, so a bundled Python writes nothing there. */
        raise_flag(library, "Py_DontWriteBytecodeFlag");
    Py_InitializeEx(0); /* Signals stay Godot's. */
    PyEval_SaveThread();
    is_running = 1;
}

void interpreter_boot(const char *request, size_t size, Reply reply) {
    if (!is_running) return say(reply, "no interpreter is running");
    if (!size || request[size - 1]) return say(reply, "the source is not terminated");
    int gil = PyGILState_Ensure();
    PyObject *globals = PyDict_New(), *code = NULL, *result = NULL, *function = NULL;
    if (globals && PyDict_SetItemString(globals, "__builtins__", PyEval_GetBuiltins()) == 0)
        code = Py_CompileString(request, "<kompute boot>", PY_FILE_INPUT);
    if (code) result = PyEval_EvalCode(code, globals, globals);
    if (result) function = PyMapping_GetItemString(globals, "invoke");
    if (function)
        invoke = function;
    else
        say_exception(reply);
    Py_DecRef(result);
    Py_DecRef(code);
    Py_DecRef(globals);
    PyGILState_Release(gil);
}

void interpreter_invoke(const char *request, size_t size, Reply reply) {
    static int kept_states;
    if (!invoke) return;
    int is_new_thread = !PyGILState_GetThisThreadState();
    int gil = PyGILState_Ensure();
    /* Making a thread's state at every call costs more than a small prediction, so a second hold
     * keeps it. A game may start any number of threads, hence the limit. */
    if (is_new_thread && kept_states < MOST_KEPT_STATES) {
        kept_states++;
        PyGILState_Ensure();
    }
    PyObject *argument = PyBytes_FromStringAndSize(request, (ptrdiff_t)size);
    PyObject *result = argument ? PyObject_CallFunctionObjArgs(invoke, argument, NULL) : NULL;
    char *bytes;
    ptrdiff_t length;
    if (result && PyBytes_AsStringAndSize(result, &bytes, &length) == 0)
        reply.write(reply.target, bytes, (size_t)length);
    else
        PyErr_Clear();
    Py_DecRef(result);
    Py_DecRef(argument);
    PyGILState_Release(gil);
}
