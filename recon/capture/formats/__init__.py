"""A reader for each camera format. Each has `find(case)`, which gives its file or None, and `read(case, file)`."""
