"""The profiler: owns a host's devices, and launches, loads and probes servers on them."""
