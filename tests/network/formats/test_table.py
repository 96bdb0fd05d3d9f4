import gzip
import random

import pytest

from tagloom.common.errors import InputError
from tagloom.network.formats import source

CLEAN = "src,dst,rssi_dbm,pdr\n007,1e3,-60.5,0.95\n1e3,007,-61.25,0.9\nNA,007,-70,1\n"
EXPECTED = [("007", "1e3", 0, -60.5, 0.95), ("1e3", "007", 0, -61.25, 0.9), ("NA", "007", 0, -70.0, 1.0)]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "separator hint": "sep=;\n" + GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": "# " + CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip under any name": gzip.compress(CLEAN.encode(), mtime=0),
    "title": "Mean RSSI from each node to each other\n\n,,,\n" + CLEAN,
    "blank rows and comments": CLEAN.replace("\n", "\n\n,,,\n# checked, twice\n"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "Unicode minus": CLEAN.replace("-", "\u2212"),
    "no final newline": CLEAN.rstrip(),
    "two files joined": CLEAN.replace("NA,", "src,dst,rssi_dbm,pdr\nNA,"),
    "headings, order, units and quotes": (
        ',"PDR (%)",RSSI [dBm],To,From,note\n0,95,"-60,5 dBm",1e3,007,"a,\nb"\n'
        "1,90,-61.25,007,1e3,\n2,100,-70,007,NA,\n"
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_reads_as_the_clean_one(form, read, rows):
    assert rows(read(SAVED[form])) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("a,b,-60\n", "no line names the columns"),
        ("title\nsrc,dst,lqi\na,b,3\n", "line 2: there is no column rssi_dbm"),
        ("src,dst,rssi,RSSI\na,b,-60,-70\n", "two columns are called"),
        ("src,dst,rssi_dbm\na,b,-60\nb,a,-60,5\n", "line 3: this row has more cells"),
        ("src,dst,rssi_dbm\n\na,b,-60,5,0,9\n", "line 3: this row has more cells"),
        ('src,dst,rssi_dbm\na,b,-60\n"b,a,-60\n', "line 3: a quotation mark is never closed"),
        ('src,dst,rssi_dbm,note\na,b,-60,"x\ny"\nb,a,low,\n', "line 4: rssi_dbm 'low' is not a number"),
        ("src,dst,rssi_dbm\na,,-60\n", "line 2: dst '' is empty"),
        ("src,dst,rssi_dbm\nK\xfcche,b,-60\n".encode("latin-1"), "line 2: this is not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged or cut short"),
        ("id\tx\ty\na\t1,250\t0\n", "line 2: x '1,250' may hold a decimal mark or a thousands mark"),
        ("id;x;y\na;1.250;0\nb;2,5;0\n", "line 2: x '1.250' may hold"),
        ("id,x,y\na,1,2\nb,3,4\nTotal,4,6\n", "line 4: this looks like a row of totals"),
    ],
)
def test_a_bad_or_ambiguous_table_gets_its_cause_and_line(content, message, read):
    with pytest.raises(InputError, match=message):
        read(content)


def test_other_values_settle_what_a_mark_means(read):
    assert read("id\tx\ty\na\t1,250\t0\nb\t2,5\t0\n").positions_m[:, 0].tolist() == [1.25, 2.5]
    assert read("id;x;y\na;1.250,5;0\nb;2,5;0\n").positions_m[:, 0].tolist() == [1250.5, 2.5]


def test_the_size_limit_holds_after_decompression(read, monkeypatch):
    monkeypatch.setattr(source, "MAX_TABLE_BYTES", 5000)
    monkeypatch.setattr(source, "_USUAL_BYTES", 100)
    assert len(read(gzip.compress(CLEAN.encode() * 10 + b"a,b,-60,1", mtime=0)).links) == 4
    with pytest.raises(InputError, match="beyond the limit of 5,000"):
        read(gzip.compress(CLEAN.encode() * 100, mtime=0))


def test_a_damaged_trace_is_read_or_refused_and_never_crashes(read):
    trace = (
        '{"node_count": 2}\ndatetime,src,dst,channels,mean_rssi,pdr\n'
        "2018-01-11 16:32:22,0,1,[11;12],-69.9,1.0\n"
        "2018-01-11 16:32:25,1,0,,None,0\n2018-01-11 16:42:22,0,1,11,-72.5,0.8\n"
    )
    rng, refused = random.Random(1), 0
    for _ in range(150):
        at = rng.randrange(len(trace))
        piece = rng.choice(['"', ",", "\n", "", "-", "1e999", "0", "Z", "[", "\u2212", "9" * 30, "%", " "])
        try:
            links = read(trace[:at] + piece + trace[at + rng.randrange(4) :]).links
        except InputError:
            refused += 1
        else:
            assert ((links.pdr >= 0) & (links.pdr <= 1) & (links.rssi_dbm < 0)).all()
    assert 0 < refused < 150
