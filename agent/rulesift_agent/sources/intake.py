"""How a live source hands its records to the daemon."""

from typing import Protocol

from rulesift_agent.core.records import Record


class Intake(Protocol):
    async def commit(self, record: Record | None, cursor: tuple[str, bytes] | None = None) -> None:
        """For sources that can wait: return once the record is durable, however long that takes.

        The cursor, a name and the source's own note of how far it has read, commits with the record.
        """

    def offer(self, record: Record) -> None:
        """For sources that cannot wait: queue the record, or count it as dropped if the queue is full."""

    def cursor(self, name: str) -> bytes | None:
        """The cursor last committed under this name."""
