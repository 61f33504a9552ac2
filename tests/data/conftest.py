import socket

import pytest


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    """A fixture that lacks a file must fail its test, and not start the real download."""
    resolve = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"The test reached for {host}.")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "*")
