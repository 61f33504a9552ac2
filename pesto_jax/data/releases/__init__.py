"""A reader for the layout of each published data set."""
