"""Everything that Surefoot changes in torch's Python. `table` lists it."""
