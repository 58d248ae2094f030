"""Runs plans, on Vulkan or on numpy."""
