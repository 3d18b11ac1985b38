"""The bundle format: manifest, writer, reader, and importers for foreign layouts."""
