"""The profiler: owns a host's devices, and launches, loads and probes servers on them.

To follow one trial, read `service`, `jobs`, `trial`, `server` and `measuring`. Those modules use the folders below,
and each folder imports only from the lines under its own:

    profiling
    engines, accuracy, source
    load, command
    process, host
"""
