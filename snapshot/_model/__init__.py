"""The data model: types, columns, and the ways between them and Python values."""
