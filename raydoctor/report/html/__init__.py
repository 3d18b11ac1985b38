"""The report as one self-contained page. Each module here prepares one section for its template."""
