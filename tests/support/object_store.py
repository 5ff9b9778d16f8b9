"""A real S3 service on loopback, which checks signatures."""

import json
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import boto3
import botocore.config
import botocore.exceptions

from .ports import free_ports
from .waiting import wait_until

BUCKET, KEY_ID, SECRET = "tests", "key-for-tests", "secret-for-tests"
SERVICES = [f"{name}.port" for name in ("master", "volume", "filer", "s3")]


def settings_for(url):
    return {
        "AWS_ENDPOINT_URL_S3": url,
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SESSION_TOKEN": "",
        "no_proxy": "127.0.0.1",
    }


class Objects:
    """The bucket, as a stock client sees it."""

    def __init__(self, url):
        self.url = url
        self.s3 = boto3.client(
            "s3",
            endpoint_url=url,
            region_name="us-east-1",
            aws_access_key_id=KEY_ID,
            aws_secret_access_key=SECRET,
            config=botocore.config.Config(proxies={}, retries={"max_attempts": 0}),
        )

    def under(self, prefix):
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        found = [entry for page in pages for entry in page.get("Contents", [])]
        return [Object(self.s3, entry["Key"], entry["Size"]) for entry in found]

    def uploads_under(self, prefix):
        found = self.s3.list_multipart_uploads(Bucket=BUCKET, Prefix=prefix).get("Uploads", [])
        return [Object(self.s3, entry["Key"]) for entry in found]

    def put(self, key, contents):
        Object(self.s3, key).write_bytes(contents)


class Object:
    """Has what the tests use of a Path."""

    def __init__(self, s3, key, size=0):
        self._s3, self._where, self.key, self.size = s3, {"Bucket": BUCKET, "Key": key}, key, size

    def __eq__(self, other):
        return self.key == other.key

    def __hash__(self):
        return hash(self.key)

    def __repr__(self):
        return self.key

    def stat(self):
        return SimpleNamespace(st_size=self.size)

    def read_bytes(self):
        return self._s3.get_object(**self._where)["Body"].read()

    def write_bytes(self, contents):
        self._s3.put_object(Body=bytes(contents), **self._where)

    def unlink(self, missing_ok=True):
        self._s3.delete_object(**self._where)


class ObjectStore(Objects):
    """SeaweedFS."""

    def __init__(self, folder):
        self._folder = Path(folder)
        names = [*SERVICES, *(f"{name}.grpc" for name in SERVICES)]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        super().__init__(f"http://127.0.0.1:{ports['s3.port']}")
        user = {"name": "tests", "actions": ["Admin", "Read", "Write", "List"]}
        user["credentials"] = [{"accessKey": KEY_ID, "secretKey": SECRET}]
        (self._folder / "users.json").write_text(json.dumps({"identities": [user]}))
        self._flags = [
            *(f"-{name}={port}" for name, port in ports.items()),
            *["-s3", "-s3.config=users.json", "-s3.port.iceberg=0", "-dir=."],
            *["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"],
            *["-volume.max=64", "-master.volumeSizeLimitMB=2048", "-master.electionTimeout=1s"],
        ]
        self.start()

    def start(self):
        with (self._folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                ["weed", "server", *self._flags], cwd=self._folder, stdout=log, stderr=log
            )
        wait_until(self._takes_objects, seconds=120)

    def _takes_objects(self):
        assert self.process.poll() is None, (self._folder / "log").read_text()[-2000:]
        try:
            if not self.s3.list_buckets()["Buckets"]:
                self.s3.create_bucket(Bucket=BUCKET)
            self.put("ready", bytes(10_000))
        except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            return False
        return True

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        shutil.rmtree(self._folder)
