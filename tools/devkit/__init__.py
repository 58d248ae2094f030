"""What `tools/dev.py` needs to set a machine up. It uses the standard library alone."""
