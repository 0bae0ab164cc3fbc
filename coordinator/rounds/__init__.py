"""A round's life: opening it, taking in answers, closing it and settling it."""
