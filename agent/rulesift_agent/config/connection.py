"""How to reach a broker or a server: what the `alarms` and `outputs` sections share."""

import ssl
from pathlib import Path
from typing import Any

from msgspec import Struct

from rulesift_agent.config.values import Port, Secret


class Connection(Struct, frozen=True, kw_only=True):
    username: str | None = None
    password: Secret | None = None
    ca_file: Path | None = None  # in place of the system's certificate authorities
    cert_file: Path | None = None  # our own certificate, for a server that asks for one
    key_file: Path | None = None

    def __post_init__(self) -> None:
        if self.password and not self.username:
            raise ValueError("a password needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")

    def tls_context(self) -> ssl.SSLContext:
        """Always verifies the server's certificate and name. Raises OSError, naming the file at fault."""
        reading = self.ca_file
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                reading = self.cert_file
                # With no password given, OpenSSL would ask the terminal for an encrypted key's.
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            raise OSError(f"cannot load the certificate {reading}: {error.strerror}") from None
        return context


class Broker(Connection, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: Port | None = None  # 1883, or 8883 with TLS
    tls: bool | None = None  # on by itself with a certificate file, or on port 8883
    client_id: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.host or "/" in self.host or self.host.count(":") == 1:
            raise ValueError("host takes a name or an address alone; port and tls are keys of their own")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise ValueError("a certificate file is given, but tls is off")

    def client_options(self) -> dict[str, Any]:
        """The arguments of an `aiomqtt.Client`."""
        tls = bool(self.ca_file or self.cert_file or self.port == 8883) if self.tls is None else self.tls
        return {
            "hostname": self.host,
            "port": self.port or (8883 if tls else 1883),
            "username": self.username,
            "password": self.password and self.password.reveal(),
            "tls_context": self.tls_context() if tls else None,
        }
