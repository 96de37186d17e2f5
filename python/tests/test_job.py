"""What a job of Python functions computes and writes."""

import enum
import gzip
import json
import operator
import random
import sys
from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from pathlib import Path

import partwise
import polars
import pytest
from helpers import parts, run, write
from partwise import Job


def lines_of(job, text="x\n"):
    (part,) = job.try_on(text).values()
    return part.split("\n")[:-1]


@pytest.mark.parametrize(("name", "sample"), [("charging", "charges.csv"), ("phone", "HTTP.dat")])
def test_the_examples_write_the_commands_bytes(samples, name, sample):
    done = run(sys.executable, f"examples/python/{name}.py", f"samples/{sample}", "python", check=True)
    partwise.run(f"examples/jobs/{name}.toml", output="command")
    assert parts("python") == parts("command")
    assert "wrote" in done.stderr


def test_word_count_writes_the_commands_bytes(samples):
    run(sys.executable, "examples/python/wordcount.py", "examples/jobs", "python", check=True)
    partwise.group("examples/jobs", each="words($0) as word", by="word", agg="count(*)", parts=1, output="command")
    assert parts("python") == parts("command")


COMBINERS = {
    "none": (lambda n: n, None),
    "ints": (lambda n: n, operator.add),
    "tuples": (lambda n: (n << 70, 1), lambda a, b: (a[0] + b[0], a[1] + b[1])),
    "decimals": (lambda n: Decimal(n) / 100, operator.add),
    "floats": (lambda n: 1 / (n + 0.1), operator.add),
    "texts": (str, operator.add),
    "lists": (lambda n: [n], operator.iadd),
}


@pytest.mark.parametrize("kind", COMBINERS)
def test_a_job_gives_what_a_plain_loop_does_at_any_threads_and_memory(kind):
    make, combiner = COMBINERS[kind]
    chance = random.Random(1)
    lines = [f"{int(chance.paretovariate(0.15)) % 30_000} {chance.randrange(1000)}" for _ in range(40_000)]

    def mapper(line):
        key, number = line.split()
        yield (key, int(key) % 3), make(int(number))

    def reducer(key, values):
        yield key, repr(list(values))

    groups = defaultdict(list)
    for line in lines:
        for key, value in mapper(line):
            groups[key].append(value)
    expected = {f"part-r-0000{part}": "" for part in range(3)}
    for (text, part), values in sorted(groups.items()):
        expected[f"part-r-0000{part}"] += f"{text}\t{part}\t{[reduce(combiner, values)] if combiner else values}\n"

    job = Job(mapper, reducer, combiner, lambda key, _: key[1], parts=3)
    for threads, memory in [(1, "1M"), (3, "1G")]:
        job.run(write("in.txt", lines), output="out", overwrite=True, threads=threads, memory=memory)
        assert parts("out") == expected


def test_keys_come_back_in_order():
    numbers = [0, 1, -1, 255, 256, -256, -257, 2**63 - 1, 2**63, -(2**63), -(2**63) - 1, 10**30, -(10**30), -(10**29)]
    texts = ["", "1", "a", "a\0", "a\1b", "ab", "é", "\uffff", "😀"]
    tuples = [(), (1,), (1, 2), (1, "a"), ("a",), ("a", ()), ("a", (1,)), ((), 1)]
    keys = [*sorted(numbers), *sorted(texts), *tuples]
    job = Job(lambda _: [(key, 1) for key in keys[::-1] * 2], lambda key, n: [ascii((key, *n))], operator.add)
    assert lines_of(job) == [ascii((key, 2)) for key in keys]


def test_keys_that_python_calls_equal_are_one():
    class Level(enum.IntEnum):
        LOW = 1

    pair = namedtuple("Pair", "a b")
    job = Job(lambda _: [(1, 1), (Level.LOW, 1), (pair("a", 1), 1), (("a", 1), 1)], combiner=operator.add)
    assert lines_of(job) == ["1\t2", "a\t1\t2"]


@pytest.mark.parametrize("key", [True, 1.0, None, b"a", ["a"], ("a", 1.0), date(2020, 1, 1), "\udc80"], ids=ascii)
def test_other_keys_are_refused(key):
    with pytest.raises(partwise.Error, match="input, line 1: (a key is a str|.* lone surrogate)"):
        Job(lambda _: [(key, 1)], combiner=operator.add).try_on("x")


def test_keys_are_hashed_as_hadoop_does():
    keys = ["hello", "13726230503", "充电桩", 14, -1, 2**64 + 7, -(2**64) - 1, ("a", 1), "a\t1"]
    files = Job(lambda _: [(key, 1) for key in keys], lambda key, _: [repr(key)], parts=12).try_on("x")
    part = {line: int(name[-2:]) for name, text in files.items() for line in text.splitlines()}
    assert [part[repr(key)] for key in keys[:7]] == [5, 9, 2, 2, 7, 7, 7]
    assert part[repr(("a", 1))] == part[repr("a\t1")]


def test_values_come_back_as_they_were():
    @dataclass(repr=False)
    class Usage:
        kwh: int

        def __repr__(self):
            return f"{self.kwh} kWh"

    circle = [1]
    circle.append(circle)
    values = [None, True, 1, -(2**63), 2**80, -0.0, "é", "\udc80", b"\xff", (), [(1, [2.5])], {"a": {1}}, circle]
    values += [Decimal("1.50"), Usage(3), namedtuple("Pair", "a b")(1, 2), [[[[[[1]]]]]]]
    job = Job(lambda _: [("k", value) for value in values], lambda _, values: map(ascii, values))
    assert lines_of(job) == list(map(ascii, values))
    job = Job(lambda _: [("k", Usage(1)), ("k", lambda: 2)], lambda _, v: [(isinstance(next(v), Usage), next(v)())])
    assert lines_of(job) == ["True\t2"]


def test_a_mapper_may_reuse_a_value_and_a_combiner_may_change_its_own():
    def mapper(line, shared=Counter()):  # noqa: B006
        shared.clear()
        shared[line] = 1
        yield "a", shared
        yield "b", shared

    job = Job(mapper, lambda key, totals: [(key, str(dict(*totals)))], operator.iadd)
    assert lines_of(job, "x\ny\nx\n") == [f"{key}\t{{'x': 2, 'y': 1}}" for key in "ab"]


def test_a_combiner_that_minds_the_order_gets_it():
    write("in.txt", range(50_000))
    last = Job(lambda line: [(int(line) % 3, int(line))], combiner=lambda _, b: b)
    assert last.run("in.txt", threads=3).rows() == [(0, "0\t49998"), (0, "1\t49999"), (0, "2\t49997")]


def test_such_a_combiner_is_warned_of_if_it_shows_too_late():
    job = Job(lambda line: [("k", int(line))], combiner=lambda _, b: b)
    with pytest.warns(partwise.JobWarning, match="depends on the order"):
        job.run(write("in.txt", [1] * 5000 + list(range(5000))), threads=1)


ORDERS = [
    [None, -float("inf"), -(10**400), -(2**53) - 1, -(2.0**53), -1.5, 0, Decimal("0.1"), 0.1, Fraction(1, 3), True],
    [2**53, 2**53 + 1, 2.0**53 + 2, 10**400, float("inf")],
    [date(1, 1, 1), date(2020, 1, 2)],
    [datetime(2020, 1, 1, 9, tzinfo=timezone(timedelta(hours=8))), datetime(2020, 1, 1, 2, tzinfo=timezone.utc)],
    [datetime(9999, 1, 1), datetime(9999, 1, 1, microsecond=1)],
    [("a",), ("a", -1), ["a", 0.5], ("ab", 0)],
]


@pytest.mark.parametrize("values", ORDERS)
def test_values_are_sorted_as_python_would(values):
    job = Job(lambda _: [("k", value) for value in values[::-1]], lambda _, v: map(repr, v), sort_values_by=lambda v: v)
    assert lines_of(job) == list(map(repr, values))


def test_values_that_tie_keep_their_order():
    job = Job(lambda _: [("k", value) for value in (1.0, 0.0, 1, -0.0, True)], sort_values_by=lambda value: value)
    assert lines_of(job) == ["k\t0.0", "k\t-0.0", "k\t1.0", "k\t1", "k\tTrue"]


@pytest.mark.parametrize("combiner", [None, operator.add])
def test_a_group_may_span_many_requests(combiner):
    def mapper(key):
        return ((key, float(number)) for number in range(80_000 if key in "bc" else 2))

    job = Job(mapper, lambda key, values: [(key, next(values) if key == "b" else sum(values))], combiner)
    total = float(sum(range(80_000)))
    assert lines_of(job, "a\nb\nc\nd\n") == ["a\t1.0", f"b\t{total if combiner else 0.0}", f"c\t{total}", "d\t1.0"]


def test_what_a_reducer_yields_is_hadoops_text():
    items = ["line", "ended\n", "", ("k", (1, None, "x")), ("k", None), (None, "v"), ["a", 2.5], ("a", "b", "c"), 7]
    job = Job(lambda _: [("k", 1)], lambda *_: items)
    assert lines_of(job) == ["line", "ended", "", "k\t1\t\tx", "k", "v", "a\t2.5", "a\tb\tc", "7"]


def test_a_job_with_only_a_mapper_keeps_the_inputs_order():
    write("in.txt", range(30_000, 0, -1))
    job = Job(
        lambda line: [line, (line, 2)] if int(line) % 3 else None, partitioner=lambda key, _: len(key) > 4, parts=2
    )
    result = job.run("in.txt", output="out", threads=3)
    texts = ["".join(f"{n}\n{n}\t2\n" for n in range(*ends, -1) if n % 3) for ends in [(9999, 0), (30_000, 9999)]]
    assert parts("out") == {"part-m-00000": texts[0], "part-m-00001": texts[1]}
    assert (result.counters["filtered"], result.counters["written"]) == (10_000, 40_000)


def test_parts_may_be_named_and_compressed():
    job = Job(lambda line: [(line, 1)], combiner=operator.add, partitioner=lambda key, _: key[:3] or None)
    assert job.try_on("../x\nb\n\nb\n") == {"%NULL": "\t1\n", "%2E.%2F": "../x\t1\n", "b": "b\t2\n"}
    job = Job(lambda line: [(line, 1)], partitioner=lambda key, _: key, name="k={part}/rows.gz")
    job.run(write("in.txt", "a"), output="out")
    assert gzip.decompress(Path("out/k=a/rows.gz").read_bytes()) == b"a\t1\n"


def test_an_update_keeps_the_other_parts():
    job = Job(lambda line: [(line[0], int(line[1:]))], combiner=operator.add, partitioner=lambda key, _: key)
    job.run(write("in.txt", ["a1", "b2"]), output="out")
    job.run(write("in.txt", ["b3"]), output="out", update=True)
    assert parts("out") == {"a": "a\t1\n", "b": "b\t3\n"}


def test_a_dry_run_counts_each_pair(capfd):
    job = Job(lambda line: [((line, -5), 1)], combiner=operator.add, parts=2)
    job.run(write("in.txt", "aaab"), output="out", dry_run=True)
    assert "3   75.0%  a\\t-5" in capfd.readouterr().out
    assert not Path("out").exists()


def test_the_mapper_gets_the_fields_that_it_names():
    text = 'Site;kWh;pile\nx;2;"a;b"\n'
    assert lines_of(Job(lambda pile, kwh: [(pile, kwh)], columns=["pile", "kwh"]), text) == ["a;b\t2"]
    assert lines_of(Job(lambda row: [row], columns="pile,kwh"), text) == ["a;b\t2"]
    assert lines_of(Job(lambda *row: [row], columns=[-1, 0]), text) == ["pile\tSite", "a;b\tx"]
    job = Job(lambda k, v: [(k, v)], columns=["k", "v"])
    assert job.try_on("a:1:x\n", no_header=True, delimiter=":") == {"part-m-00000": "a\t1\n"}
    assert job.try_on("1 a\n", pattern=r"(?<v>\d) (?<k>\w)") == {"part-m-00000": "a\t1\n"}
    write("in.jsonl", ['{"v": 1, "k": "a"}', '{"k": "b"}'])
    assert job.run("in.jsonl").rows() == [(0, "a\t1"), (0, "b\t")]
    assert job.run(polars.DataFrame({"v": [1, None], "k": ["a,", "b"]})).rows() == [(0, "a,\t1"), (0, "b\t")]


def test_lines_come_without_their_ends():
    assert lines_of(Job(lambda line: [repr(line)]), 'a,"b\r\n\nc') == ["'a,\"b'", "''", "'c'"]
    assert Job(lambda line: [line]).try_on("") == {"part-m-00000": ""}
    assert Job(lambda line: [line]).try_on("x\n桩".encode("gbk"), encoding="gbk", skip=1) == {"part-m-00000": "桩\n"}


def test_a_bad_row_takes_back_what_it_gave():
    def mapper(line):
        yield "rows", 1
        yield "texts", line
        yield "sum", int(line)

    result = Job(mapper, combiner=operator.add).run(write("in.txt", "1x2y"), output="out", max_bad=2)
    assert parts("out") == {"part-r-00000": "rows\t2\nsum\t3\ntexts\t12\n"}
    assert [result.counters[name] for name in ("read", "used", "rejected")] == [4, 2, 2]
    rejects = [json.loads(line) for line in Path("out/_REJECTS").read_text().splitlines()]
    assert [(reject["line"], "ValueError" in reject["reason"]) for reject in rejects] == [(2, True), (4, True)]


def pairs(line):
    return [(line, 1)]


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (Job(lambda line: (line, 1), combiner=min), "the mapper returned .*; it must yield"),
        (Job(lambda line: line), "the mapper returned 'ab'"),
        (Job(lambda line: [line], combiner=min), r"the mapper gave 'ab', which is no \(key, value\)"),
        (Job(lambda line: [(line, (c for c in line))], combiner=min), "pickling a value raised TypeError"),
        (Job(pairs, lambda key, _: key), "key 'ab': the reducer returned 'ab'"),
        (Job(pairs, lambda key, _: (key, "n")), "the reducer returned"),
        (Job(pairs, lambda *_: ["\udc80"]), "lone surrogate"),
        (Job(lambda line: [(line, [1])], combiner=list.extend), "the combiner returned None"),
        (Job(pairs, partitioner=lambda *_: 2, parts=2), "gave 2, but the job's parts are 0 to 1"),
        (Job(pairs, partitioner=lambda *_: -1, parts=1), "gave -1, but"),
        (Job(pairs, partitioner=lambda *_: "a", parts=2), "gave 'a', but"),
        (Job(pairs, partitioner=lambda *_: 1.5), "a part's name is a str"),
        (Job(pairs, sort_values_by=lambda _: float("nan")), "gave nan, which cannot be put in order"),
        (Job(pairs, columns=[3]), "the job needs 4"),
        (Job(pairs, name="rows"), "must hold {part}"),
    ],
)
def test_a_function_that_breaks_the_rules_is_told_so(job, message):
    with pytest.raises(partwise.Error, match=message):
        job.try_on("ab\nab\n")


@pytest.mark.parametrize(
    "arguments", [{"reducer": "sum"}, {"parts": 0}, {"columns": []}, {"columns": "a,b", "mapper": lambda a, b, c: []}]
)
def test_a_wrong_job_is_refused_at_once(arguments):
    with pytest.raises(partwise.Error):
        Job(**{"mapper": pairs, **arguments})


@pytest.mark.parametrize("options", [{"delimiter": ";"}, {"tz": "UTC"}, {"by": "k"}])
def test_an_option_that_would_do_nothing_is_refused(options):
    with pytest.raises(partwise.Error, match=f"`{next(iter(options))}`"):
        Job(pairs).run(write("in.txt", "a"), output="out", **options)


def test_lines_are_not_made_up_for_a_table():
    with pytest.raises(partwise.Error, match="columns"):
        Job(pairs).run(polars.DataFrame({"k": ["a"]}))
