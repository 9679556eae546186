"""Whole steps of real models, at real sizes. A GPU times them, and the simulator takes a census."""
