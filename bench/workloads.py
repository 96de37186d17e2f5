"""What is timed: each workload's input, partwise's job, and how its output is checked."""

import gzip
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(tempfile.gettempdir(), "partwise-bench")


# Each input's kind for gen.rs, its rows, its keys and its seed, and whether its rows are its keys.
GENERATED = {
    "charging.csv": ("charging", 10_000_000, 10_000, 1, False),
    "charging.jsonl": ("charging-json", 10_000_000, 10_000, 1, False),
    "piles.csv": ("piles", 10_000, 300, 2, True),
    "phone.tsv": ("phone", 5_000_000, 1_000_000, 1, False),
    "subscribers.tsv": ("subscribers", 1_000_000, 50, 2, True),
    "words.txt": ("words", 4_000_000, 262_144, 1, False),
}


def duckdb(query: str) -> bytes:
    """Runs in a process of its own, or this one's memory would count towards every child's peak."""
    program = "import duckdb, sys; print(duckdb.execute(sys.argv[1]).fetchall())"
    # A slow query would print its progress among its result.
    query = f"SET enable_progress_bar = false; {query}"
    return subprocess.run([sys.executable, "-c", program, query], stdout=subprocess.PIPE, check=True).stdout


@cache
def generator() -> Path:
    CACHE.mkdir(exist_ok=True)
    subprocess.run(["rustc", "--edition=2021", "-O", HERE / "gen.rs", "-o", CACHE / "generator"], check=True)
    return CACHE / "generator"


def input_file(name: str, scale: tuple[int, int] = (1, 1)) -> Path:
    """`scale` multiplies the rows and the keys."""
    path, partial = CACHE / (name if scale == (1, 1) else f"{scale[0]}x{scale[1]}-{name}"), CACHE / "partial"
    if path.exists():
        return path
    CACHE.mkdir(exist_ok=True)
    if name == "charging.parquet":
        types = {"pile": "VARCHAR", "kwh": "BIGINT", "start": "TIMESTAMP", "end": "TIMESTAMP"}
        rows = f"read_csv('{input_file('charging.csv', scale)}', columns={types})"
        duckdb(f"COPY (FROM {rows}) TO '{partial}' (FORMAT parquet)")
        return partial.rename(path)
    kind, count, keys, seed, is_table = GENERATED[name]
    sizes = (count * scale[1], keys) if is_table else (count * scale[0], keys * scale[1])
    with open(partial, "wb") as out:
        subprocess.run([generator(), kind, *map(str, sizes), str(seed)], stdout=out, check=True)
    return partial.rename(path)


@dataclass(frozen=True)
class Reference:
    """A workload that all peers run. The digests come from Hadoop 3.5.0 (HadoopJobs.java), awk, GNU sort and DuckDB."""

    source: str
    job: str
    digest: str
    table: str = ""

    def input(self, scale: tuple[int, int] = (1, 1)) -> Path:
        return input_file(self.source, scale)

    def tables(self, scale: tuple[int, int] = (1, 1)) -> list[Path]:
        return [input_file(self.table, scale)] if self.table else []

    def words(self, scale: tuple[int, int] = (1, 1)) -> list[str]:
        """In the job, TABLE stands for the joined table."""
        return [word.replace("TABLE", "".join(map(str, self.tables(scale)))) for word in shlex.split(self.job)]


SESSIONS = "--columns pile,kwh,start,end"
BY_MONTH = r"""group --by pile --parts 12 --route 'month(start) - 1' --line '{pile}\t{pile},{n},{kwh},{minutes}'
    --agg 'count(*) as n, sum(kwh) as kwh, sum(minutes_between(start, end)) as minutes'"""
BY_MONTH_DIGEST = "91b562856b3eddae3409146fc8d113ba9e26088535d83e222c3beaa743cbafa2"
REFERENCES = {
    "charging": Reference("charging.csv", f"{BY_MONTH} {SESSIONS}", BY_MONTH_DIGEST),
    "phone": Reference(
        "phone.tsv",
        """group --columns phone=2,up=-3,down=-2 --by phone --agg 'sum(up), sum(down), sum(up + down)'
        --parts 4 --route "which_prefix(phone, '13', '15', '18')" """,
        "7bef3ad431da4b7061032c2274c0d6720f89298ed4f4c93b389ab43ea554749b",
    ),
    "split": Reference(
        "charging.csv",
        "split --route 'left($3, 7)'",
        "112c9dabc27a136a561f0d69624494830b723f970a34b0d91d259e71c6193a9b",
    ),
    "sort": Reference(
        "charging.csv",
        "sort --order-by '$3' --parts 1",
        "a25ca680b5912ac57d1d7b8befe9530ead87a4a83bc0274eaa55f4e66a1d0181",
    ),
    "words": Reference(
        "words.txt",
        "group --each 'words($0) as word' --by word --agg 'count(*)' --parts 1",
        "0532c55d48725cc94bdf7037d72b802af090aa6fcfb2a2e93dd60e2ae2d83c60",
    ),
    "join": Reference(
        "charging.csv",
        f"group {SESSIONS} --join 'TABLE as p(id, city) on pile = p.id' --by p.city --agg 'count(*), sum(kwh)' --parts 1",
        "f1e2e76f5fb2723f4505bb9c1b05f64228436a70323d18647922efbbca5faf81",
        "piles.csv",
    ),
    "big-join": Reference(
        "phone.tsv",
        """group --columns phone=2,down=-2 --join 'TABLE as s(id, plan) on phone = s.id' --by s.plan
        --agg 'count(*), sum(down)' --parts 1""",
        "e5c84b3a959092a8966269054a9cacee5098606c035f3d7110c7714d20875ca4",
        "subscribers.tsv",
    ),
    "median": Reference(
        "charging.csv",
        f"group {SESSIONS} --by pile --agg 'floor(2 * median(kwh))' --parts 1",
        "636c258df3ceaa993ba2003372c4c80b8a4821f5ee28c33c903d3199ef1b6b82",
    ),
    "parquet": Reference("charging.parquet", BY_MONTH, BY_MONTH_DIGEST),
    "jsonl": Reference("charging.jsonl", BY_MONTH, BY_MONTH_DIGEST),
    "convert": Reference(
        "charging.csv",
        f"""map {SESSIONS} --select 'pile, number(kwh) as kwh, time(start) as start, time(end) as end'
        --partition-by 'month(start) as month' --format parquet""",
        "0a19070e2f0cd2aa4505ff700470b7f627f7d0c16bd1823f6a5120c3baef444e",
    ),
}


@dataclass(frozen=True)
class Shape:
    """A count and a sum for each key, which must give DuckDB's bytes. The SQL sees `h`, a hash of the row's number `i`."""

    key: str = "'pile-' || h % 10000"
    amount: str = "(h >> 20) % 500"
    amount_type: str = "BIGINT"
    where: str = ""
    has_header: bool = False
    is_quoted: bool = False
    line_end: str = r"\n"
    is_gzipped: bool = False

    def input(self, name: str) -> Path:
        path = CACHE / f"{name}.csv{'.gz' if self.is_gzipped else ''}"
        if not path.exists():
            CACHE.mkdir(exist_ok=True)
            partial = CACHE / "partial"
            rows = f"""SELECT {self.key} k, ({self.amount})::{self.amount_type} amount,
                TIMESTAMP '2020-01-01' + to_seconds((h >> 30) % 31000000) seen, 'plug ' || (h >> 10) % 7 plug
                FROM (SELECT i, hash(i) h FROM range(10000000) t(i))"""
            options = f"HEADER {self.has_header}, NEW_LINE '{self.line_end}'" + ", FORCE_QUOTE *" * self.is_quoted
            duckdb(f"COPY ({rows}) TO '{partial}' (FORMAT csv, {options})")
            if self.is_gzipped:
                with open(partial, "rb") as plain, gzip.open(CACHE / "packed", "wb", compresslevel=6) as packed:
                    shutil.copyfileobj(plain, packed)
                (CACHE / "packed").rename(partial)
            partial.rename(path)
        return path

    def job(self) -> list[str]:
        names = [] if self.has_header else ["--columns", "k,amount,seen,plug"]
        where = ["--where", self.where] if self.where else []
        return [
            "group",
            "--by",
            "k",
            "--agg",
            "count(*), sum(amount)",
            "--parts",
            "1",
            "--format",
            "csv",
            *names,
            *where,
        ]

    def sql(self, source: Path) -> str:
        types = {"k": "VARCHAR", "amount": self.amount_type, "seen": "VARCHAR", "plug": "VARCHAR"}
        rows = f"read_csv('{source}', header={self.has_header}, auto_detect=false, quote='\"', columns={types})"
        return f"SELECT k, count(*), sum(amount) FROM {rows} WHERE {self.where or True} GROUP BY k ORDER BY k"


SHAPES = {
    "header": Shape(has_header=True),
    "quotes": Shape(key="'pile ' || h % 10000 || ', north'", is_quoted=True),
    "crlf": Shape(line_end=r"\r\n"),
    "decimals": Shape(amount="(h >> 20) % 50000 / 100", amount_type="DECIMAL(18,2)"),
    "long-keys": Shape(key="'https://www.example.com/catalogue/items/' || md5((h % 100000)::VARCHAR)"),
    "chinese-keys": Shape(key="'北京市朝阳区' || chr((19968 + h % 100)::INT) || '路' || h % 9973 || '号充电站'"),
    "filter": Shape(where="amount >= 250 and plug = 'plug 3'"),
    "100-groups": Shape(key="'site-' || h % 100"),
    "10m-groups": Shape(key="'u' || (i * 7919) % 10000019"),
    "hot-key": Shape(key="CASE WHEN h % 10 < 9 THEN 'hot' ELSE 'pile-' || (h >> 40) % 100000 END"),
    "gzip": Shape(is_gzipped=True),
}
