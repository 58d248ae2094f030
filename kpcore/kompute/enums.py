"""Kompute's enumerations, with its numbering."""

import enum


class MemoryTypes(enum.IntEnum):
    """Where a tensor or an image lives."""

    device = 0
    """On the device, with a host copy that the sync operations fill and read."""
    host = 1
    """In host memory that shaders reach directly. It needs no syncing."""
    storage = 2
    """Only on the device, for results that pass from one shader to the next."""
    deviceAndHost = 3
    """In device memory that the host can map, where there is any. It needs no syncing."""


class DataTypes(enum.IntEnum):
    """The type of an element. `custom` is a struct."""

    bool = 0
    int = 1
    uint = 2
    float = 3
    double = 4
    custom = 5
    short = 6
    ushort = 7
    char = 8
    uchar = 9


DATA_TYPES = {
    "float32": DataTypes.float,
    "float64": DataTypes.double,
    "int32": DataTypes.int,
    "uint32": DataTypes.uint,
    "int16": DataTypes.short,
    "uint16": DataTypes.ushort,
    "int8": DataTypes.char,
    "uint8": DataTypes.uchar,
    "bool": DataTypes.bool,
}
