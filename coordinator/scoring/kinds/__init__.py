"""Everything that is particular to a kind of task."""
