"""Incidents, and kept alarms in groups, as Alertmanager alerts.

An alert is its labels. Each one sent carries its own end, so it resolves even if rulesift dies.
"""

import asyncio
import logging
import time
from collections.abc import Sequence

import httpx
import msgspec

from rulesift_agent.config.outputs import Alertmanager
from rulesift_agent.core.results import Incident, Kept
from rulesift_agent.sinks.alerts import AlarmGroups, Alert, incident_alerts
from rulesift_agent.sinks.receiver import DeliveryError, Receiver
from rulesift_rules.errors import cause_of
from rulesift_rules.text import printable

TIMEOUT = 10.0

_ALERTS_PER_POST = 500

log = logging.getLogger(__name__)
logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs every request


class AlertmanagerReceiver(Receiver):
    name = "alertmanager"
    takes_incidents = True

    def __init__(self, config: Alertmanager) -> None:
        self._config = config
        self._client: httpx.AsyncClient | None = None
        self._problems: list[str] = []
        # These two change only once a post has succeeded, so a batch that comes again counts once.
        self._groups = AlarmGroups()
        self._heard: dict[int, Incident] = {}

    async def send_alarms(self, kept: Sequence[Kept]) -> None:
        if self._config.alarms:
            groups, alerts = self._groups.adding(kept, time.time())
            await self._send(alerts)
            self._groups = groups

    async def send_incidents(self, incidents: Sequence[Incident]) -> None:
        await self._send(incident_alerts(incidents, self._heard, time.time()))
        self._heard = {each.id: each for each in incidents if each.open or each.id in self._heard}

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()
            self._client = None

    async def _send(self, alerts: list[Alert]) -> None:
        """Every member of a cluster is told, and one that has heard is enough."""
        for alert in alerts:
            alert.labels = self._config.labels | alert.labels
        for start in range(0, len(alerts), _ALERTS_PER_POST):
            body = msgspec.json.encode(alerts[start : start + _ALERTS_PER_POST])
            problems = await asyncio.gather(*(self._post(url, body) for url in self._config.url))
            if all(problems):
                raise DeliveryError("; ".join(problems))
            if problems != self._problems and any(problems):
                log.warning("%s", "; ".join(filter(None, problems)))
            self._problems = problems

    async def _post(self, url: str, body: bytes) -> str:
        """What went wrong, if anything."""
        try:
            self._client = self._client or self._connect()
            async with asyncio.timeout(TIMEOUT):
                reply = await self._client.post(f"{url}/api/v2/alerts", content=body)
        except TimeoutError:
            return f"{url} did not answer in {TIMEOUT:g} s"
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            return f"cannot reach {url}: {cause_of(error)}"
        if reply.is_success:
            return ""
        return f"{url} answered {reply.status_code}: {printable(reply.text.strip()[:200])}"

    def _connect(self) -> httpx.AsyncClient:
        config = self._config
        headers = {"Content-Type": "application/json"}
        if config.token:
            headers["Authorization"] = f"Bearer {config.token.reveal()}"
        password = config.password.reveal() if config.password else ""
        auth = (config.username, password) if config.username else None
        return httpx.AsyncClient(
            auth=auth, headers=headers, verify=config.tls_context(), timeout=None, trust_env=False
        )
