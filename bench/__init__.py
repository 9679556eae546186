"""Surefoot beside stock and torch.compile. docs/dev/benchmark.md has the method."""
