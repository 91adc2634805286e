"""The rulesift miner: a snapshot in, a rule set out, on any number of MPI ranks."""
