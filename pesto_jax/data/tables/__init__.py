"""Users' own tables of posts, follows and labels, as people really save them, and the export that writes them."""
