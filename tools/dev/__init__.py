"""The commands behind ./dev. They need only Python 3.9 and its standard library."""
