"""The machine: back ends, devices, signals, paths and progress."""
