"""`meritnet review`: the doubtful rows of a consensus file go to people, through Label Studio, and come back."""
