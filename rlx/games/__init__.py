"""Board games: their compiled rules, their records, and other programs that play them."""
