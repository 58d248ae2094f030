"""The Python end of the addon: it answers requests from GDScript with kpcore's public API."""
