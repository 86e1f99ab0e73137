"""A model as a query. It is built as a tree, and sqlglot spells and quotes it for each dialect."""
