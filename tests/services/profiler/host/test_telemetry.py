from arbor_profiler.host.hardware import Gpu
from arbor_profiler.host.sensors import Reading
from arbor_profiler.host.telemetry import HostMonitor


async def test_a_gpu_is_watched_before_and_during_the_launch(tmp_path):
    readings = iter(
        [
            Reading(busy=0.9),
            Reading(used_bytes=20),
            Reading(used_bytes=90, temperature=88, throttled=True),
            Reading(ecc_errors=2),
        ]
    )
    monitor = HostMonitor([Gpu("cuda", 0, "GPU-0", "", 100, "")], [lambda: next(readings)], tmp_path / "absent")
    await monitor.before_launch()
    assert monitor.sample_under_load() == 90
    seen = monitor.report()
    assert (seen.gpu_busy, seen.gpu_taken, seen.temperature, seen.throttled, seen.ecc_errors) == (0, 0.2, 88, True, 2)
