"""Times a small call again and again, from a process whose interpreter the load does not share."""

import sys
import time

import numpy as np

import warmstore as ws
from support.server import TOKEN

end, waits = time.monotonic() + float(sys.argv[2]), []
with ws.connect(sys.argv[1], token=TOKEN) as client:
    while time.monotonic() < end:
        start = time.perf_counter()
        assert client.latest("table") == "table@0"
        waits.append(time.perf_counter() - start)
        time.sleep(0.05)
median, slow, worst = 1000 * np.percentile(waits, [50, 99, 100])
print(f"a small call: median {median:.1f} ms, 99th percentile {slow:.0f} ms, worst {worst:.0f} ms")
