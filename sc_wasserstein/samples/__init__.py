"""Many samples on shared cell states: their distances, and the abundance and the shift of each state."""
