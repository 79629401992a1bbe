"""The actor for what spans threads, such as a user's notes or a whole collection."""
