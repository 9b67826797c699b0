"""The paper's WMT set-ups: News Crawl for training, and the news translation task's sets."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from sacrebleu.dataset import DATASETS
from xopen import xopen

from engine.datasets.archives import read_parallel_sets
from engine.datasets.dataset import Dataset, Splits
from engine.datasets.download import Fetcher, RemoteFile
from engine.errors import UserError
from engine.text.reading import clean_line, find_line_error

MONO_LINES = 5_000_000

# The files that XLM's get-data-nmt.sh downloads. The paper follows that set-up.
_YEARS = {"de": (2007, 2008), "en": (2007, 2008), "fr": (2007, 2008, 2009)}
CRAWLS = {
    language: [
        RemoteFile(
            "https://www.statmt.org", f"wmt14/training-monolingual-news-crawl/news.{year}.{language}.shuffled.gz"
        )
        for year in years
    ]
    for language, years in _YEARS.items()
} | {"ro": [RemoteFile("https://data.statmt.org", "wmt16/translation-task/news.2015.ro.shuffled.gz")]}
# The valid and the test set, by their names in sacreBLEU, which provides their URLs and checksums.
EVALUATION_SETS = {"en-fr": ("wmt13", "wmt14/full"), "de-en": ("wmt13", "wmt16"), "en-ro": ("wmt16/dev", "wmt16")}


def _read_news_set(fetcher: Fetcher, name: str, pair: str) -> list[list[str]]:
    entry = DATASETS[name]
    assert entry.data and entry.md5
    url = urlsplit(entry.data[0])
    remote_file = RemoteFile(f"{url.scheme}://{url.netloc}", url.path.lstrip("/"), f"md5:{entry.md5[0]}")
    file_names = [PurePosixPath(path).name for path in entry.langpairs[pair]]
    return read_parallel_sets(fetcher.fetch_file(remote_file), [file_names])[0]


def _read_crawl(path: Path, notify: Callable[[str], None]) -> Iterator[str]:
    """Yield the non-blank lines of `path`. Invalid lines are skipped, because the user cannot correct a crawl."""
    try:
        with xopen(path, "rb", threads=0) as stream:
            for line_number, raw_line in enumerate(stream, 1):
                line = raw_line.decode(errors="surrogateescape")
                if find_line_error(line):
                    notify(f"Skipping line {line_number} of {path.name}, which is not a line of UTF-8 text")
                elif sentence := clean_line(line):
                    yield sentence
    except Exception as error:  # Each decompressor raises a different class.
        raise UserError(f"Cannot read {path}: {error}. Delete it, and download it again.") from error


def _read_monolingual(fetcher: Fetcher, language: str) -> Iterator[str]:
    """Yield the first MONO_LINES lines of the crawls, which are already shuffled. Each year is fetched on demand."""
    crawls = (_read_crawl(fetcher.fetch_file(remote_file), fetcher.notify) for remote_file in CRAWLS[language])
    return islice(chain.from_iterable(crawls), MONO_LINES)


def _read_splits(fetcher: Fetcher, first: str, second: str) -> Splits:
    pair = f"{first}-{second}"
    valid, test = (_read_news_set(fetcher, name, pair) for name in EVALUATION_SETS[pair])
    mono = [_read_monolingual(fetcher, language) for language in (first, second)]
    return {"mono": mono, "valid": valid, "test": test}


DATASET = Dataset(
    title="WMT",
    credit="News Crawl and the news sets of the Workshop on Machine Translation, https://www.statmt.org.\n"
    f"Each monolingual file is the first {MONO_LINES:,} lines of its language's own crawl, or all of a smaller one.",
    preset="paper-wmt",
    pairs=tuple(EVALUATION_SETS),
    read_splits=_read_splits,
)
