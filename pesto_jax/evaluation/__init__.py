"""What a trained model reads of a thread, what to doubt in its verdict, and what moved it."""
