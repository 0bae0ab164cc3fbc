"""Work on files alone, with no broker or ledger: `init`, `score` and `node --try`."""
