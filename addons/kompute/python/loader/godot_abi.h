/* The part of Godot's extension interface that the loader uses. Godot keeps these layouts fixed. */
#ifndef KOMPUTE_GODOT_ABI_H
#define KOMPUTE_GODOT_ABI_H

#include <stdint.h>

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

enum { LEVEL_SCENE = 2 };
enum { TYPE_STRING_NAME = 21, TYPE_PACKED_BYTE_ARRAY = 29 };
enum { CALL_INVALID_ARGUMENT = 2, CALL_TOO_MANY_ARGUMENTS = 3, CALL_TOO_FEW_ARGUMENTS = 4 };
enum { METHOD_STATIC = 1 | 32, PROPERTY_USAGE_DEFAULT = 6 };
#define HASH_OF_SIZE 3173160232
#define HASH_OF_RESIZE 848867239

/* Opaque values. All zeros is the empty value of each. */
typedef struct { void *opaque; } String;
typedef struct { void *opaque; } StringName;
typedef struct { void *opaque[2]; } PackedByteArray;

typedef void (*Function)(void);
typedef Function (*GetProcAddress)(const char *name);
typedef void (*Conversion)(void *to, const void *from);
typedef void (*Destructor)(void *value);
typedef void (*BuiltinMethod)(const void *self, const void **arguments, void *result, int count);

typedef struct {
    int minimum_level;
    void *userdata;
    void (*initialize)(void *userdata, int level);
    void (*deinitialize)(void *userdata, int level);
} Initialization;

typedef struct {
    int error;
    int32_t argument, expected;
} CallError;

typedef struct {
    uint8_t is_virtual, is_abstract, is_exposed, is_runtime;
    const String *icon_path;
    Function property_and_reference_hooks[10];
    Function create_instance;
    void (*free_instance)(void *userdata, void *instance);
    Function recreate_and_virtual_hooks[4];
    void *userdata;
} ClassInfo;

typedef struct {
    int type;
    StringName *name, *class_name;
    uint32_t hint;
    String *hint_string;
    uint32_t usage;
} PropertyInfo;

typedef struct {
    StringName *name;
    void *userdata;
    void (*call)(void *userdata, void *instance, const void *const *arguments, int64_t count,
                 void *result, CallError *error);
    void (*ptrcall)(void *userdata, void *instance, const void *const *arguments, void *result);
    uint32_t flags;
    uint8_t has_result;
    PropertyInfo *result;
    int result_metadata;
    uint32_t argument_count;
    PropertyInfo *arguments;
    int *arguments_metadata;
    uint32_t default_count;
    void **defaults;
} MethodInfo;

#endif
