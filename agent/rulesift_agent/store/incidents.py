"""Incidents, as the live pipeline last reported each."""

from collections.abc import Iterable

from rulesift_agent.core.results import Incident
from rulesift_agent.store.database import Database, freeze, thaw


class Incidents:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, incidents: Iterable[Incident]) -> list[int]:
        """Store them, and return the ids of those with news: opened, closed or renamed, not merely longer."""
        news = []
        for i in {incident.id: incident for incident in incidents}.values():
            if self._database.rows("SELECT open, rule FROM incidents WHERE id = ?", i.id) != [
                (i.open, i.rule)
            ]:
                news.append(i.id)
            row = i.id, i.device, i.start, i.end, i.open, i.rule, freeze(i)
            self._database.rows("REPLACE INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
        return news

    def get(self, incident_id: int) -> Incident | None:
        return next(iter(self._where("id = ?", str(incident_id))), None)  # as text, any number can be bound

    def open(self) -> list[Incident]:
        return self._where("open")

    def all(self, since: float = 0.0) -> list[Incident]:
        """Those that lasted until `since` or later, in order of opening."""
        return self._where("open OR end >= ?", since)

    def _where(self, condition: str, *values: object) -> list[Incident]:
        rows = self._database.rows(f"SELECT body FROM incidents WHERE {condition} ORDER BY id", *values)
        return [thaw(body, Incident) for (body,) in rows]
