"""How sure the models' figures are, and how the models differ. `models.compare` is the way in."""
