"""Plans: plain data that says which kernels run on which buffers. No Vulkan here."""
