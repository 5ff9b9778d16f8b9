"""A real server process in front of a bucket."""

import shutil
import signal

import warmstore as ws

from .object_store import BUCKET, settings_for
from .server import TOKEN, Server
from .waiting import wait_until


class Replica(Server):
    """`via` is the URL of a proxy to use."""

    transfer_buffers = (72 + 32) << 20  # For one upload and one read, as documented.

    def __init__(self, store, objects, prefix, *flags, via=None, **options):
        self.objects, self.prefix = objects, prefix
        flags = "--objects", f"s3://{BUCKET}/{prefix}", *flags
        super().__init__(store, *flags, env=settings_for(via or objects.url), **options)

    def kill_and_wipe(self):
        self.stop(signal.SIGKILL)
        shutil.rmtree(self.store)

    def stored_files(self, kinds=("data", "manifests")):
        folders = [f"{self.prefix}/{kind}/" for kind in kinds]
        return [
            file
            for folder in folders
            for file in self.objects.under(folder) + self.objects.uploads_under(folder)
        ]

    def assert_collected(self, most_files=0):
        """Space comes back after the grace period."""
        wait_until(lambda: len(self.stored_files()) <= most_files)


def connect(*replicas, **options):
    return ws.connect([replica.address for replica in replicas], token=TOKEN, **options)
