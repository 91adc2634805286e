"""The lab that records the trace shipped with `rulesift demo`."""
