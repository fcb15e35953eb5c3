"""Headless Chromium, driven through the DevTools protocol on a pair of pipes."""

import base64
import json
import os
import select
import subprocess

PATIENCE_SECONDS = 120


class Browser:
    def __init__(self, program, profile):
        flags = [
            "--headless",
            "--remote-debugging-pipe",
            f"--user-data-dir={profile}",
            "--no-sandbox",  # It has none as root, or in most containers.
            "--hide-scrollbars",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "about:blank",
        ]
        # It reads commands from descriptor 3, and answers on 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self._unread = b""
        self._calls = 0
        self._session = {}
        self._events = []
        target = self._call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self._call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in "Page", "Network", "Log", "Runtime":
            self._call(f"{domain}.enable")

    def close(self):
        self._process.communicate(timeout=PATIENCE_SECONDS)  # It ends when its input does.

    def open(self, path, width, scheme="light"):
        """Returns what the page requested, other than itself, and what reached the console."""
        self._call(
            "Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False
        )
        self._call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self._events.clear()
        self._call("Page.navigate", url=path.as_uri())
        while not self._seen("Page.loadEventFired"):
            self._events.append(self._read())
        self.evaluate("0")
        urls = {event["request"]["url"] for event in self._seen("Network.requestWillBeSent")}
        console = self._seen("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")
        return urls - {path.as_uri(), "data:,"}, console

    def evaluate(self, expression):
        return self._call("Runtime.evaluate", expression=expression, returnByValue=True)["result"]["value"]

    def screenshot(self):
        size = self._call("Page.getLayoutMetrics")["cssContentSize"]
        shot = self._call("Page.captureScreenshot", captureBeyondViewport=True, clip=size | {"scale": 1})
        return base64.b64decode(shot["data"])

    def _seen(self, *methods):
        return [event["params"] for event in self._events if event.get("method") in methods]

    def _call(self, method, **params):
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self._read()).get("id") != self._calls:
            self._events.append(answer)
        assert "error" not in answer, answer
        return answer["result"]

    def _read(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], PATIENCE_SECONDS)[0], "Chromium is silent"
            more = os.read(self._process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has ended"
            self._unread += more
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)
