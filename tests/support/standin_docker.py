"""As much of `docker` as a restore uses, for a hub whose services have their homes in the current folder.

A container's id is its service, its volume is that service's home, and it runs while `SERVICE.running` exists.
"""

import json
import os
import sys
from pathlib import Path

verb, *words = sys.argv[1:]
if verb == "ps":
    (service,) = [word.rpartition("=")[2] for word in words if "com.docker.compose.service=" in word]
    if Path(f"home-{service}" if "--all" in words else f"{service}.running").exists():
        print(service)
elif verb == "container":
    mount = {"Name": str(Path(f"home-{words[-1]}").absolute()), "Destination": "/var/lib/backline"}
    print(json.dumps([{"Image": "image", "Mounts": [mount]}]))
elif verb == "run":
    mounts = [word.removeprefix("--volume=").split(":") for word in words if word.startswith("--volume=")]
    folders = {path: name for name, path in mounts}
    os.execv(sys.executable, [sys.executable, *(folders.get(word, word) for word in words[words.index("image") + 1 :])])
else:
    sys.exit(f"docker: {verb!r} is not a docker command.")
