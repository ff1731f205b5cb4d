"""The importers, by subject. Every module here is found and loaded by the registry."""
