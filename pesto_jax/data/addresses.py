"""Where each release is published."""

from pesto_jax.data.downloads import Download
from pesto_jax.data.releases import propagation, rumoureval

_FIGSHARE = "https://ndownloader.figshare.com/files"
_RVNN = "https://raw.githubusercontent.com/majingCUHK/Rumor_RvNN/6d3bb2568dbbadbddb4ab1e9946a4857713f7aab"
_FAKENEWSNET = "https://raw.githubusercontent.com/KaiDMML/FakeNewsNet/654361e1c8d5baa751baf1dac5032df621652280"
_PROPAGATION = "https://github.com/mdepak/fake-news-propagation/raw/75c43bed79470e901f81823551db1dc83ef9c087"
_RVNN_SHA256 = {
    "resource/Twitter15_label_All.txt": "33f1af574a7db145f2fe80dc84cf69f58b6497f3c91412919790fb6caa1ce97b",
    "resource/Twitter16_label_All.txt": "6b750911d8376f09fb8add855efc2c73633eeea803ffceb4b08fa9f406e106d9",
    "nfold/RNNtestSet_Twitter150_tree.txt": "0e2856ff14fa4d94ad2e8480a0e92fa09f50bb8d8492087b7ec851b5383ec874",
    "nfold/RNNtestSet_Twitter151_tree.txt": "120d29848965885843785c709c79bfe697715517d2c2d4cbec8142f6b6700f13",
    "nfold/RNNtestSet_Twitter152_tree.txt": "03b9b429da754d4eb60277c036b361e9f30b536ad4e44d75fb8ce5f698b1039d",
    "nfold/RNNtestSet_Twitter153_tree.txt": "d8df8673cfb02911ff4ca9357d9a06aecbd66796ff197e5b854b1597a5486ebf",
    "nfold/RNNtestSet_Twitter154_tree.txt": "1d9e8e4d30f15dc3251a3946a23dfe948dca7f2a2f9b2e53ab3bddcc349fc297",
    "nfold/RNNtestSet_Twitter160_tree.txt": "77aedd67e84d195f439d7dacae4251c75fd4d001cc9f05cbb275810014d3bbfd",
    "nfold/RNNtestSet_Twitter161_tree.txt": "e7d5b5b276c387d4c6b17c32fdb5dc678d341707f91ec6d767131e50b00c1e9d",
    "nfold/RNNtestSet_Twitter162_tree.txt": "9b2c5f3e9e6d20efaca4d7033bc497fb01c3580c99698c54fb733a8e392253dc",
    "nfold/RNNtestSet_Twitter163_tree.txt": "1c4ac4a69ad73dc54aabd22c845e055111ced4b9ede286f5d693fa2452b90ada",
    "nfold/RNNtestSet_Twitter164_tree.txt": "844280bb44b4da4b614efc20365ae0197c563d5c9a0d9914e703a63129805c27",
}

PHEME = Download(
    f"{_FIGSHARE}/11767817",
    "all-rnr-annotated-threads",
    "PHEME_veracity.tar.bz2",
    "md5:11530d4c0c7127fc78bbc1e46f2498f8",
)
PHEME_FOLLOWS = Download(
    f"{_FIGSHARE}/4988998",
    "pheme-rumour-scheme-dataset",
    "phemerumourschemedataset.tar.bz2",
    "md5:533dc7205f7eaf67fd446aa2d863df51",
)
RUMOUREVAL = Download(
    f"{_FIGSHARE}/16188500",
    "rumoureval2019",
    "rumoureval2019.tar.bz2",
    "md5:85b37dc70106c2b9f584e63164fcbb92",
    inner_archives=tuple(f"{part}.zip" for part in rumoureval.PARTS),
)


def twitter(name: str) -> list[Download]:
    """The trees, then the events and folds."""
    trees = Download(
        "https://www.dropbox.com/s/7ewzdrbelpmrnxu/rumdetect2017.zip?dl=1",
        f"rumor_detection_acl2017/{name}",
        "rumdetect2017.zip",
        "sha256:57059e5a0317280b84d60a189c8d8aa5a0beaf811679e2cbd1c97dee5d265156",
    )
    return [trees] + [
        Download(f"{_RVNN}/{file}", f"Rumor_RvNN/{file}", digest=f"sha256:{digest}")
        for file, digest in _RVNN_SHA256.items()
        if name in file.lower()
    ]


def fakenewsnet(site: str) -> list[Download]:
    """The trees, then the titles. Their addresses name a commit, in place of a digest."""
    trees = Download(f"{_PROPAGATION}/data/nx_network_data.zip", "nx_network_data", "nx_network_data.zip")
    files = [f"dataset/{site}_{label}.csv" for label in propagation.LABELS]
    return [trees] + [Download(f"{_FAKENEWSNET}/{file}", f"FakeNewsNet/{file}") for file in files]
