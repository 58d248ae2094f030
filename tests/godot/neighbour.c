/* A GDExtension that starts Python before the addon is used, as py4godot does. */
#include <dlfcn.h>
#include <stdlib.h>

#include "godot_abi.h"

static void *python;

static int run(const char *source) {
    int gil = ((int (*)(void))dlsym(python, "PyGILState_Ensure"))();
    int status = ((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))(source);
    ((void (*)(int))dlsym(python, "PyGILState_Release"))(gil);
    return status;
}

static void initialize(void *userdata, int level) {
    (void)userdata;
    if (level != LEVEL_SCENE) return;
    python = dlopen(getenv("NEIGHBOUR_LIBRARY"), RTLD_NOW | RTLD_GLOBAL);
    ((void (*)(int))dlsym(python, "Py_InitializeEx"))(0);
    ((void *(*)(void))dlsym(python, "PyEval_SaveThread"))();
    run("import sys; interval = sys.getswitchinterval()");
}

static void deinitialize(void *userdata, int level) {
    (void)userdata;
    if (level != LEVEL_SCENE) return;
    run("print('shared:', 'kompute_bridge' in sys.modules,"
        "      'undisturbed:', sys.getswitchinterval() == interval, flush=True)");
}

EXPORTED uint8_t neighbour_initialize(GetProcAddress find, void *token, Initialization *setup) {
    (void)find, (void)token;
    *setup = (Initialization){LEVEL_SCENE, NULL, initialize, deinitialize};
    return 1;
}
