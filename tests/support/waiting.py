import time
from concurrent.futures import ThreadPoolExecutor


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.01)


def in_parallel(job, count):
    """What `job(number)` returns or raises, for each number."""
    with ThreadPoolExecutor(count) as pool:
        futures = [pool.submit(job, number) for number in range(count)]
    return [future.exception() or future.result() for future in futures]
