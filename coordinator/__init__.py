"""The coordinator. Its public interface is the `meritnet` command; nothing here is exported."""
