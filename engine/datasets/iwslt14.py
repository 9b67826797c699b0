"""IWSLT'14 German-English TED talks, with the paper's test set."""

from itertools import chain

from engine.datasets.archives import read_parallel_sets
from engine.datasets.dataset import Dataset, Splits
from engine.datasets.download import Fetcher, RemoteFile
from engine.datasets.splitting import split_parallel

HOST = "https://dl.fbaipublicfiles.com/fairseq/data/iwslt14"
TEST_SETS = ("TED.dev2010", "TEDX.dev2012", "TED.tst2010", "TED.tst2011", "TED.tst2012")
_VALID_FRACTION = 0.05


def _read_splits(fetcher: Fetcher, first: str, second: str) -> Splits:
    patterns = ["train.tags.de-en.{}", *(f"IWSLT14.{name}.de-en.{{}}.xml" for name in TEST_SETS)]
    name_pairs = [[pattern.format(first), pattern.format(second)] for pattern in patterns]
    train, *test_sets = read_parallel_sets(fetcher.fetch_single_archive(RemoteFile(HOST, "de-en.tgz")), name_pairs)
    splits = split_parallel(*train, valid=int(_VALID_FRACTION * len(train[0])))
    return {**splits, "test": [chain(*parts) for parts in zip(*test_sets, strict=True)]}


DATASET = Dataset(
    title="IWSLT'14",
    credit="TED talks from IWSLT 2014, collected by WIT3 (https://wit3.fbk.eu); TED's licence is CC BY-NC-ND.\n"
    "The valid set is 5% of the training pairs, and the monolingual files are disjoint halves of the rest.\n"
    f"The test set is {', '.join(TEST_SETS)}.",
    preset="paper-iwslt",
    pairs=("de-en",),
    read_splits=_read_splits,
)
