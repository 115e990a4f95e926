"""The best fixed model, regret and the theory's bound."""
