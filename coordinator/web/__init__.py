"""The dashboard, its JSON API, and the operational endpoints."""
