"""Builds the Dockerfile, and runs commands in its image: as the image's user, and with no network.

The tests must run as root, to give that user its folders and to remove what it leaves in them.
"""

import os
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

from kubeflow import pod
from kubeflow.launcher import LOCAL_FOLDERS

TAG = "localhost/imagerecords:test"

_PROJECT = Path(__file__).parents[2]


class Image(ABC):
    @abstractmethod
    def build(self):
        """Builds the Dockerfile's default target."""

    @abstractmethod
    def _start(self, flags, command):
        """Runs the command in a new container, and returns the finished process."""

    def run(self, command, disk, *, environment, resources, mounts):
        """Puts the launcher's folders from `disk` where a pod has them. No limit is set on the resources."""
        volumes = {folder: folder for folder in (disk, *mounts)}
        volumes |= {disk / name: f"/{name}" for name in LOCAL_FOLDERS.values() if (disk / name).exists()}
        pod.give_to_user(disk)
        flags = [f"--volume={source}:{target}" for source, target in volumes.items()]
        flags += [f"--env={name}={value}" for name, value in (pod.no_clouds() | environment).items()]
        return self._start(flags, list(map(os.fspath, command)))


class Buildah(Image):
    """Works in a chroot, so it needs no daemon and no container runtime."""

    def build(self):
        flags = ["--isolation=chroot", "--layers", "--pull=missing", f"--tag={TAG}"]
        subprocess.run(["buildah", "build", *flags, _PROJECT], check=True)

    def _start(self, flags, command):
        name = subprocess.check_output(["buildah", "from", "--pull=never", TAG], text=True).strip()
        # A chroot shares its caller's network, so the caller gets one that has only a loopback.
        offline = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        try:
            return pod.capture([*offline, "buildah", "run", "--isolation=chroot", *flags, name, *command])
        finally:
            subprocess.run(["buildah", "rm", name], check=True, stdout=subprocess.DEVNULL)


class Docker(Image):
    def build(self):
        subprocess.run(["docker", "build", "--platform=linux/amd64", f"--tag={TAG}", _PROJECT], check=True)

    def _start(self, flags, command):
        return pod.capture(["docker", "run", "--rm", "--network=none", *flags, TAG, *command])


ENGINES = {"buildah": Buildah, "docker": Docker}
