"""A small, safe layer over Vulkan compute. Nothing else in kpcore imports `vulkan`."""
