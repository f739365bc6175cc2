"""A real broker on loopback."""

import getpass
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import paho.mqtt.client as paho
from runtime.server.harness import until

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")


class Mosquitto:
    """With a password, and TLS on a second port. It keeps nothing through a restart."""

    def __init__(self, folder):
        self._folder, self.process = folder, None
        with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
            self.port, self.tls_port = first.getsockname()[1], second.getsockname()[1]
        certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem"
        for command in (
            f"{certify} -subj /CN=test -addext subjectAltName=IP:127.0.0.1",
            "mosquitto_passwd -b -c passwords cil hunter2",
        ):
            subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        (folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\npassword_file passwords\nlistener {self.port} 127.0.0.1\n"
            f"listener {self.tls_port} 127.0.0.1\ncertfile ca.pem\nkeyfile key.pem\n"
        )

    def start(self):
        with (log := self._folder / "mosquitto.log").open("w") as file:
            self.process = subprocess.Popen([MOSQUITTO, "-c", "mosquitto.conf"], cwd=self._folder, stderr=file)
        until(lambda: "running" in log.read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def client(self):
        """Its `heard` lists the messages of all topics."""
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.username_pw_set("cil", "hunter2")
        client.heard = []
        client.on_connect = lambda *_: client.subscribe("#")
        client.on_message = lambda _client, _data, message: client.heard.append(message)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        try:
            # The broker sends what it retains before it passes on anything newer.
            until(lambda: client.publish("marker", "1") and any(item.topic == "marker" for item in client.heard))
            yield client
        finally:
            client.disconnect()
            client.loop_stop()

    def retained(self):
        with self.client() as client:
            return {item.topic: item.payload.decode() for item in client.heard if item.retain}

    def until_it_retains(self, wanted):
        return until(lambda: wanted.items() <= (retained := self.retained()).items() and retained)
