"""From labelled counters to the next fault rules."""

from rulesift_agent.retrain.faults.study import FaultStudy

__all__ = ["FaultStudy"]
