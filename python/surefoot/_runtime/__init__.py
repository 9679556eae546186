"""Turning Surefoot on and off, and raising what its checks find."""
