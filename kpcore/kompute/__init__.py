"""Kompute's Python interface, on `kpcore.vk`. Its names are exported from `kpcore`."""
