"""Whether outputs are true probabilities: the audit, its evidence, repairs, and decisions."""
