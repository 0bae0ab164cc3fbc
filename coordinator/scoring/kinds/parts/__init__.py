"""The parts that kinds are made of. `labels`, `answers`, `metrics`, `samplers` and `voting` have their interfaces."""
