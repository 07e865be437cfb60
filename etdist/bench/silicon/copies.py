"""Copies over the PCIe link: two in a row, in each of one or two streams."""

from etdist.bench.silicon.rig import MB, Benchmark, Rig

# By megabytes, GB/s in, out, and in by two streams. Each is the median of five passes on one card.
RATES = {
    1: (6.78, 9.53, 9.06),
    4: (10.64, 11.25, 11.36),
    16: (11.40, 11.82, 11.99),
    64: (12.45, 10.17, 12.61),
}
WAYS = {"in": 1, "out": 1, "in, two streams": 2}


def _copies(megabytes: int, way: str, measured: float) -> Benchmark:
    def run(rig: Rig) -> float:
        device, data = rig.device, bytes(megabytes * MB)
        buffers = [device.alloc(len(data)) for _ in range(WAYS[way])]
        with device.watch(timing=True) as program:
            streams = [device.stream() for _ in buffers]
            for stream, buffer in 2 * list(zip(streams, buffers, strict=True)):
                if way == "out":
                    stream.download(buffer)
                else:
                    stream.write(buffer, data)
            for stream, buffer in zip(streams, buffers, strict=True):
                stream.wait()
                buffer.free()
        return 2 * len(buffers) * len(data) / program.seconds / 1e9

    return Benchmark(f"{megabytes} MB {way}", "GB/s", measured, run)


COPIES = [
    _copies(megabytes, way, measured)
    for megabytes, rates in RATES.items()
    for way, measured in zip(WAYS, rates, strict=True)
]
