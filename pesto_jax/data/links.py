"""Finding a thread from a link to its source, in any form that its platform gives."""

import re
from collections import defaultdict

from pesto_jax.threads import Threads

# The many links to one post share these groups. On X and Reddit they are the post's id.
_LINKS = (
    r"^(?:\w+\.)?(?:x|twitter)\.com/.*?status(?:es)?/(\d+)",
    r"^(?:\w+\.)?reddit\.com/(?:.*?/)?comments/(\w+)(?:/[^/?#]*)?/?(?:[?#]|$)",
    r"^redd\.it/(\w+)",
    r"^(?:bsky\.app/profile/[^/]+/|at://[^/]+/app\.bsky\.feed\.)(post/[\w.~:-]+)",
    r"^([^/]+)/(?:@[^/]+|(?:ap/)?users/[^/]+/statuses)/(\d+)",  # Mastodon
    r"^(.*?)/?(?:#.*)?$",
)


def by_link(threads: Threads) -> dict[str, set[int]]:
    """For each `post_in`, the positions of the threads that it names."""
    found = defaultdict(set)
    for at, thread in enumerate(threads):
        for name in filter(None, (thread.id, thread.url)):
            found[post_in(name)].add(at)
    return found


def post_in(link: str) -> str:
    link = re.sub(r"^(https?://)?(www\.)?", "", link, flags=re.IGNORECASE)
    found = (re.match(pattern, link, re.IGNORECASE | re.DOTALL) for pattern in _LINKS)
    return "/".join(next(filter(None, found)).groups())
