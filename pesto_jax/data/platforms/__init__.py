"""Responses of X, Bluesky, Mastodon and Reddit, as people save them.

`saved` recognises and reads the files, a module for each platform turns a response into rows of a `Collection`, and
`linking` finds each row's thread.
"""
