"""Compiles graphs to plans: lowering with fusion, then scheduling and memory by liveness."""
