"""Passing a command's environment to the controller over a local socket, so that no secret reaches the disk."""

import json
import os
import secrets
import socket
import threading
import time
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Listener

from engine.errors import UserError
from engine.store.workspace import Workspace

_CONNECT_TIMEOUT_SECONDS = 45
"""Below the database's lock timeout, since the sender holds the write lock."""


class EnvironmentReceiver:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.environments: dict[int, dict[str, str]] = {}
        """The environment of the command that queued each run, by run id."""

    def start(self) -> None:
        # An abstract address leaves no socket file, which would break copies of the workspace.
        address, authentication_key = f"\0macd-{secrets.token_hex(16)}", secrets.token_hex(32)
        listener = Listener(address, "AF_UNIX", authkey=authentication_key.encode())
        threading.Thread(target=self._receive_environments, args=[listener], daemon=True).start()
        with suppress(OSError):  # on a full disk the controller must still stop runs
            descriptor = os.open(self._workspace.controller_address_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                json.dump([socket.gethostname(), address, authentication_key], file)

    def _receive_environments(self, listener: Listener) -> None:
        while True:
            with suppress(OSError, EOFError, AuthenticationError), listener.accept() as connection:
                run_id, variables = json.loads(connection.recv_bytes())
                self.environments[run_id] = variables
                connection.send_bytes(b"received")


def send_environment(workspace: Workspace, run_id: int) -> None:
    """Block until the controller has this process's environment, or has exited, which interrupts run `run_id`."""
    deadline = time.monotonic() + _CONNECT_TIMEOUT_SECONDS
    while workspace.controller_lock.is_held():
        # A controller that is starting has not written its address yet.
        with suppress(FileNotFoundError, ValueError, ConnectionError, EOFError):
            host, address, authentication_key = json.loads(workspace.controller_address_path.read_bytes())
            if host != socket.gethostname():
                raise UserError(f"the controller of {workspace.path} runs on {host}; start or resume the run there")
            with Client(address, "AF_UNIX", authkey=authentication_key.encode()) as connection:
                connection.send_bytes(json.dumps([run_id, dict(os.environ)]).encode())
                connection.recv_bytes()
                return
        if time.monotonic() > deadline:
            raise UserError(
                f"the controller of {workspace.path} did not accept this command's environment within "
                f"{_CONNECT_TIMEOUT_SECONDS} s; it may be an older version. Wait for its runs, or stop them"
            )
        time.sleep(0.02)
