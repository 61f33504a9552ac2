"""From one post, as a platform gives it, to a row of the posts table."""
