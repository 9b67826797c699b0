"""Sentence extraction from the SGML and XML files of WMT and IWSLT, few of which are well-formed XML."""

import html
import re
from collections.abc import Iterable, Iterator

from engine.errors import UserError

_COMMENT_SEGMENT_OR_SECTION = re.compile(
    r"<!--.*?-->"
    r"|(?P<segment><seg\b[^>]*?)(?:/>|>(?P<text>.*?)(?:</seg\s*>|(?P<unclosed>(?=<seg\b)|\Z)))"
    r"|<(?P<section>doc|src|ref|hyp)\b(?P<attributes>[^>]*)>",
    re.DOTALL | re.IGNORECASE,
)
# An entity requires its semicolon: these files do not escape `&`, and `html.unescape` alone reads "R&reg" as "R®".
_LITERAL_OR_ENTITY = re.compile(r"<!\[CDATA\[(?P<literal>.*?)\]\]>|&#?\w+;", re.DOTALL)
_LANGUAGE = re.compile(r"""\blang\s*=\s*["']([^"']*)""")
_TALK_METADATA = re.compile(r"</?(url|talkid|keywords|speaker|reviewer|translator|doc)\b")
_TALK_TEXT_TAG = re.compile(r"</?(title|description|transcript)>")


def _unescape_match(match: re.Match[str]) -> str:
    return html.unescape(match[0]) if match["literal"] is None else match["literal"]


def _is_requested_section(section: str, attributes: str, language: str | None) -> bool:
    if language is None:
        return section == "ref"
    return section != "hyp" and language.lower() in _LANGUAGE.findall(attributes.lower())


def extract_segments(document: str, file_name: str, language: str | None) -> Iterator[str]:
    """Yield the text of each <seg> of `document`.

    In WMT's newer XML, each <doc> has a source, references and system outputs. Only its first source or reference in
    `language` is read, or its first reference if `language` is None. Test suites have no references and are skipped.
    """
    is_section_selected = True
    skip_later_sections = False
    has_segments = False
    for match in _COMMENT_SEGMENT_OR_SECTION.finditer(document):
        section = (match["section"] or "").lower()
        if section == "doc":
            is_test_suite = bool(re.search(r"\btestsuite\s*=", match["attributes"]))
            is_section_selected = not is_test_suite
            skip_later_sections = is_test_suite
        elif section:
            is_requested = _is_requested_section(section, match["attributes"], language)
            is_section_selected = is_requested and not skip_later_sections
            skip_later_sections |= is_section_selected
        elif match["unclosed"] is not None:
            line_number = document.count("\n", 0, match.start()) + 1
            raise UserError(
                f"{file_name}, line {line_number}: this <seg> has no </seg>. Close it, or download the file again"
            )
        elif match["segment"] and is_section_selected:
            has_segments = True
            yield _LITERAL_OR_ENTITY.sub(_unescape_match, match["text"] or "")
    if not has_segments:
        selection = f"in {language}" if language else "of a reference"
        raise UserError(
            f"{file_name} has no <seg> sentences {selection}. "
            "If it is plain text, give it a name that does not end in .xml or .sgm"
        )


def strip_talk_markup(lines: Iterable[str]) -> Iterator[str]:
    """Remove the metadata from the `lines` of IWSLT training text. Titles and descriptions count as sentences."""
    return (_TALK_TEXT_TAG.sub("", line) for line in lines if not _TALK_METADATA.match(line))
