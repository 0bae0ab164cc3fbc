"""Reading the ledger for others: payout statements, bundles of past rounds, and checking such a bundle."""
