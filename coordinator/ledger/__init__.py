"""The SQLite ledger: every round, answer and result."""
