"""AlphaGo and AlphaZero."""
