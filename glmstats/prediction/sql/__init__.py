"""A model as a query, which scores a table inside its database."""
