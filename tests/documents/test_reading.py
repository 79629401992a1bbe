import io
import sys
import zipfile

import pytest

from library_of_context.documents import reading
from library_of_context.documents.reading import read_bytes, read_path
from library_of_context.model.errors import InputError
from tests.support.documents import (
    PICTURE,
    docx,
    epub,
    open_document,
    pdf,
    pptx,
    shape,
    text_in,
    xls,
    xlsx,
    zipped,
)

NOTE = "Señor Müller met us at the café.\n\n\tIt was 25 °C, and lunch cost 5 €.\n"
PAGE = (
    "<html><head><style>p { color: red }</style><script>var secret;</script></head><body><form>"
    '<h1>Café &amp; bar</h1><p>See <a href="/x">the_menu</a><img src="data:,AAAA"></p>'
    "<table><tr><th>Tea</th><th>Pie</th></tr><tr><td>2</td><td>4</td></tr></table></form>"
)
TABLE = "| Tea | Pie |\n| --- | --- |\n| 2 | 4 |"
OFFICE = b"\xd0\xcf\x11\xe0" + bytes(508)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_text_is_the_same_however_it_was_saved(encoding, newline):
    assert (
        read_bytes(NOTE.replace("\n", newline).encode(encoding), "a.txt").sections[0].text == NOTE
    )


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Spotkanie odbędzie się we wtorek. Proszę przynieść dokumenty.", "cp1250"),
        ("item,price\nTea,£3\nPie,£4\n", "cp1252"),
        ("Ключ от склада лежит в синей коробке.", "cp1251"),
        ("倉庫の鍵は青い箱にあります。", "shift_jis"),
        ("周五把发票寄给仓库，不要忘记。", "gbk"),
        ("plain " * 50_000 + "é", "utf-8"),
        ("\x1b[31mfailed\x1b[0m ✗", "utf-8"),
        ("<html>{{ a template }}</html>", "ascii"),
    ],
    ids=range(8),
)
def test_other_scripts_logs_and_code_are_read_as_they_are(text, encoding):
    assert read_bytes(text.encode(encoding), "a.j2").sections[0].text == text


@pytest.mark.parametrize(
    ("suffix", "data", "text"),
    [
        (".htm", PAGE.encode("cp1252"), f"# Café & bar\n\nSee the_menu\n\n{TABLE}"),
        (".docx", docx("Café", table=[["Tea", "Pie"], ["2", "4"]]), f"Café\n\n{TABLE}"),
        (".doc", rb"{\rtf1{\fonttbl\f0 A;}Caf\'e9\par \u-10179?\u-8704?}", "Café\n\n😀"),
        ("", pdf("Café\nhyphen-\nated", "Two", password=""), "Café hyphenated\fTwo"),
    ],
    ids=["html", "docx", "rtf", "pdf"],
)
def test_a_format_gives_the_text_that_a_reader_sees(suffix, data, text):
    assert text_in(data, suffix) == text


def test_a_partly_scanned_pdf_names_the_pages_that_gave_no_text():
    assert read_bytes(pdf("One", PICTURE, ""), "a.pdf").scanned_pages == (2,)


LOCKED_PART = "<manifest><file-entry><encryption-data/></file-entry></manifest>"
LOCKED_CHAPTER = '<encryption><CipherReference URI="a/part%209.xhtml"/></encryption>'
REFUSED = {
    "scan.pdf": (pdf(PICTURE), "scan.*OCR"),
    "locked.pdf": (pdf("Text", password="open sesame"), "encrypted"),
    "cut.pdf": (pdf("Text")[:300], "damaged"),
    "error-page.pdf": (b"<html>Not found</html>", "not a PDF"),
    "cut.docx": (docx("Text")[:99], "damaged"),
    "locked.docx": (OFFICE + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
    "bomb.docx": (zipped({"word/document.xml": bytes(25 * 2**20)}), "unpacks to over"),
    "old.doc": (OFFICE, "old Office format"),
    "many.docx": (docx("<w:r/>" * 1_100_000), "over 1,000,000 elements"),
    "photos.zip": (zipped({"a.jpg": ""}), "a zip"),
    "broken.xlsx": (zipped({"xl/workbook.xml": ""}), "damaged"),
    "blank.xlsx": (xlsx(May=[]), "no text"),
    "cut.xls": (xls(May=[["Tea"]])[:1000], "damaged"),
    "cut.rtf": (rb"{\rtf1 The fee is not", "damaged"),
    "torn.pptx": (pptx(shape("One"), "<p:sp>"), "damaged"),
    "locked.odt": (
        open_document("text", "", **{"META-INF/manifest.xml": LOCKED_PART}),
        "encrypted",
    ),
    "locked.epub": (epub("", **{"META-INF/encryption.xml": LOCKED_CHAPTER}), "encrypted"),
    "blank.html": (b"<html><head><script>start()</script></head></html>", "no text"),
    "deep.html": (b"<div>" * 3000 + b"Text", "nest too deep"),
    "photo.png": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "image/png"),
    "mixed.txt": (NOTE.encode() + b"caf\xe9", "UTF-8 with some bytes"),
    "long.txt": (b"a" * 16_000_001, "16,000,000 characters"),
    "blank.txt": (b" \r\n", "no text"),
    "empty.pdf": (b"", "empty"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_file_and_the_real_cause(name):
    data, cause = REFUSED[name]
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_bytes(data, name)


def test_an_oversize_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.pdf").open("wb") as file:
        file.truncate(reading.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="over 256 MiB"):
        read_path(tmp_path / "a.pdf")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_a_small_file_that_unpacks_to_gigabytes_meets_the_cap_on_memory():
    bomb = pdf(b"q " * 20_000_000)  # each `q` saves a copy of the graphics state
    with pytest.raises(InputError, match="memory"):
        read_bytes(bomb, "a.pdf")


def test_a_package_cannot_bring_in_another_file(tmp_path):
    (secret := tmp_path / "secret.txt").write_text("marzipan")
    declared = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{secret.as_uri()}">]>'
    with zipfile.ZipFile(io.BytesIO(docx("The word is &e;."))) as archive:
        document = declared + archive.read("word/document.xml").decode()
    text = text_in(zipped({"word/document.xml": document}))
    assert text.startswith("The word is") and "marzipan" not in text
