"""Problems, paths and models, in the user's units."""
