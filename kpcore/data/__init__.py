"""From rows as users have them to the numbers that a model takes."""
