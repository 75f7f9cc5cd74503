"""Headless Chromium, driven through a pipe. It resolves no host, so it can reach none."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

FLAGS = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--remote-debugging-pipe",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


class Browser:
    def __init__(self, program: str, profile: Path) -> None:
        # Chromium reads descriptor 3 and writes 4.
        words = [
            "sh",
            "-c",
            'exec "$@" 3<&0 4>&1 >/dev/null',
            "sh",
            program,
            *FLAGS,
            f"--user-data-dir={profile}",
        ]
        self.process = subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self.unread = b""
        self.events: list[dict[str, Any]] = []
        self.session: dict[str, str] = {}
        page = self.ask("Target.createTarget", url="about:blank")
        self.session = self.ask("Target.attachToTarget", targetId=page["targetId"], flatten=True)
        for domain in ["Page", "Network", "Runtime", "Log"]:
            self.ask(f"{domain}.enable")

    def __enter__(self) -> "Browser":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.communicate()

    def receive(self) -> dict[str, Any]:
        assert self.process.stdout
        while b"\0" not in self.unread:
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, "the browser has ended"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def ask(self, method: str, **parameters: Any) -> dict[str, Any]:
        assert self.process.stdin
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": parameters, **self.session}).encode() + b"\0"
        )
        self.process.stdin.flush()
        while "id" not in (message := self.receive()):
            continue
        return message["result"]

    def open(self, file: Path) -> None:
        self.events.clear()
        self.ask("Page.navigate", url=file.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def seen(self, *methods: str) -> list[dict[str, Any]]:
        return [event["params"] for event in self.events if event["method"] in methods]

    def evaluate(self, expression: str) -> Any:
        return self.ask("Runtime.evaluate", expression=expression, returnByValue=True)["result"]["value"]
