"""The ops that Surefoot adds to torch's own."""
