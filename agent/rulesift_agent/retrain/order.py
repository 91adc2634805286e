"""What the daemon asks of the retraining process. It holds no secret, and so can cross a pipe."""

from msgspec import Struct

from rulesift_agent.config.file import Config
from rulesift_agent.config.mining import Mining
from rulesift_rules.taxonomy import Taxonomy


class Order(Struct, frozen=True, kw_only=True):
    state_dir: str
    labels: str | None
    mining: Mining
    taxonomy: Taxonomy

    @staticmethod
    def of(config: Config) -> "Order":
        return Order(
            state_dir=str(config.state_dir),
            labels=str(config.labels) if config.labels else None,
            mining=config.mining,
            taxonomy=config.suppression.taxonomy,
        )
