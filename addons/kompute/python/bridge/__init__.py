"""The Python end of the addon: the Python executor, the compiler, import and export."""
