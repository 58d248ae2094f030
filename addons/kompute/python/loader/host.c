/* Registers KomputeHost, whose static methods are the operations of interpreter.h. Each takes and
 * returns a PackedByteArray. Loading the extension does not touch Python. */
#include "godot_abi.h"
#include "interpreter.h"

static const struct Method {
    const char *name;
    Operation *operation;
} METHODS[] = {
    {"join", interpreter_join},
    {"launch", interpreter_launch},
    {"boot", interpreter_boot},
    {"invoke", interpreter_invoke},
};

#define GODOT_FUNCTIONS(X)                                                                       \
    X(void, string_name_new_with_latin1_chars, (StringName *, const char *, uint8_t))            \
    X(int, variant_get_type, (const void *))                                                     \
    X(Destructor, variant_get_ptr_destructor, (int))                                             \
    X(BuiltinMethod, variant_get_ptr_builtin_method, (int, const StringName *, int64_t))         \
    X(Conversion, get_variant_from_type_constructor, (int))                                      \
    X(Conversion, get_variant_to_type_constructor, (int))                                        \
    X(char *, packed_byte_array_operator_index, (void *, int64_t))                               \
    X(const char *, packed_byte_array_operator_index_const, (const void *, int64_t))             \
    X(void, classdb_register_extension_class5,                                                   \
      (void *, const StringName *, const StringName *, const ClassInfo *))                       \
    X(void, classdb_register_extension_class_method,                                             \
      (void *, const StringName *, const MethodInfo *))                                          \
    X(void, classdb_unregister_extension_class, (void *, const StringName *))

#define DECLARE(result, name, parameters) static result(*name) parameters;
GODOT_FUNCTIONS(DECLARE)

static void *library;
static BuiltinMethod size_of, resize;

static StringName name_of(const char *text) {
    StringName name;
    string_name_new_with_latin1_chars(&name, text, 0);
    return name;
}

static void free_name(StringName *name) { variant_get_ptr_destructor(TYPE_STRING_NAME)(name); }

static BuiltinMethod array_method(const char *text, int64_t hash) {
    StringName name = name_of(text);
    BuiltinMethod method = variant_get_ptr_builtin_method(TYPE_PACKED_BYTE_ARRAY, &name, hash);
    free_name(&name);
    return method;
}

static void fill_array(void *array, const char *bytes, size_t size) {
    int64_t length = (int64_t)size, error = 0;
    resize(array, (const void *[]){&length}, &error, 1);
    if (size && !error) __builtin_memcpy(packed_byte_array_operator_index(array, 0), bytes, size);
}

static void call_typed(void *method, void *instance, const void *const *arguments, void *result) {
    (void)instance;
    int64_t size = 0;
    size_of(arguments[0], NULL, &size, 0);
    const char *request = size ? packed_byte_array_operator_index_const(arguments[0], 0) : "";
    fill_array(result, NULL, 0); /* GDScript reuses the slot of an earlier result. */
    ((const struct Method *)method)->operation(request, (size_t)size, (Reply){fill_array, result});
}

static void call_untyped(void *method, void *instance, const void *const *arguments, int64_t count,
                         void *result, CallError *error) {
    if (count != 1) {
        *error = (CallError){count ? CALL_TOO_MANY_ARGUMENTS : CALL_TOO_FEW_ARGUMENTS, 0, 1};
        return;
    }
    if (variant_get_type(arguments[0]) != TYPE_PACKED_BYTE_ARRAY) {
        *error = (CallError){CALL_INVALID_ARGUMENT, 0, TYPE_PACKED_BYTE_ARRAY};
        return;
    }
    PackedByteArray request = {0}, reply = {0};
    get_variant_to_type_constructor(TYPE_PACKED_BYTE_ARRAY)(&request, arguments[0]);
    call_typed(method, instance, (const void *[]){&request}, &reply);
    get_variant_from_type_constructor(TYPE_PACKED_BYTE_ARRAY)(result, &reply);
    variant_get_ptr_destructor(TYPE_PACKED_BYTE_ARRAY)(&request);
    variant_get_ptr_destructor(TYPE_PACKED_BYTE_ARRAY)(&reply);
}

static void register_method(const StringName *host, const struct Method *method) {
    StringName name = name_of(method->name), argument = name_of("request"), no_class = {0};
    String no_hint = {0};
    int no_metadata = 0;
    PropertyInfo bytes = {
        TYPE_PACKED_BYTE_ARRAY, &argument, &no_class, 0, &no_hint, PROPERTY_USAGE_DEFAULT,
    };
    MethodInfo info = {
        .name = &name,
        .userdata = (void *)method,
        .call = call_untyped,
        .ptrcall = call_typed,
        .flags = METHOD_STATIC,
        .has_result = 1,
        .result = &bytes,
        .argument_count = 1,
        .arguments = &bytes,
        .arguments_metadata = &no_metadata,
    };
    classdb_register_extension_class_method(library, host, &info);
    free_name(&name);
    free_name(&argument);
}

static void initialize(void *userdata, int level) {
    (void)userdata;
    if (level != LEVEL_SCENE) return;
    size_of = array_method("size", HASH_OF_SIZE);
    resize = array_method("resize", HASH_OF_RESIZE);
    StringName host = name_of("KomputeHost"), parent = name_of("Object");
    ClassInfo info = {.is_abstract = 1, .is_exposed = 1};
    classdb_register_extension_class5(library, &host, &parent, &info);
    for (size_t i = 0; i < sizeof METHODS / sizeof *METHODS; i++) register_method(&host, METHODS + i);
    free_name(&host);
    free_name(&parent);
}

/* Python is left running: numpy cannot be finalised safely, and the interpreter may be shared. */
static void deinitialize(void *userdata, int level) {
    (void)userdata;
    if (level != LEVEL_SCENE) return;
    StringName host = name_of("KomputeHost");
    classdb_unregister_extension_class(library, &host);
    free_name(&host);
}

EXPORTED uint8_t kompute_initialize(GetProcAddress find, void *token, Initialization *setup) {
#define BIND(result, name, parameters) \
    if (!(name = (result(*) parameters)find(#name))) return 0;
    GODOT_FUNCTIONS(BIND)
    library = token;
    *setup = (Initialization){LEVEL_SCENE, NULL, initialize, deinitialize};
    return 1;
}
