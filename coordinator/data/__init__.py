"""Reading users' tables, and drawing each round's rows from them."""
