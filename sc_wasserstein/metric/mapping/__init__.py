"""New cells on a learned geometry: their profiles, their place, their novelty and their labels."""
