"""Keys, signatures and sealing, all through PyNaCl."""
