"""Reads a run folder with h5py alone. docs/run-format.md gives the format, and src/store writes it."""
