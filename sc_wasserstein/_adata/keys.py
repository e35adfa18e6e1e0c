"""The names of the slots that results are stored in."""

#: Written into every stored result. Raise it, with a migration, when a slot changes its meaning.
FORMAT_VERSION = 1
