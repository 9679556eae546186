"""Samples and batches: their fields, their padding, and what is wrong with them."""
