"""What is timed: each workload's input, partwise's job, and how its output is checked."""

import gzip
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(tempfile.gettempdir(), "partwise-bench")


@dataclass(frozen=True)
class Reference:
    """A workload that all peers run. The digests come from Hadoop 3.5.0 (HadoopJobs.java), awk and GNU sort."""

    kind: str
    job: str
    digest: str

    def input(self, scale: tuple[int, int] = (1, 1)) -> Path:
        """`scale` multiplies the rows and the keys."""
        name, rows, keys = GENERATED[self.kind]
        path = CACHE / (name if scale == (1, 1) else f"{scale[0]}x{scale[1]}-{name}")
        if not path.exists():
            CACHE.mkdir(exist_ok=True)
            subprocess.run(["rustc", "--edition=2021", "-O", HERE / "gen.rs", "-o", CACHE / "gen"], check=True)
            with open(CACHE / "partial", "wb") as out:
                arguments = [self.kind, str(rows * scale[0]), str(keys * scale[1]), "1"]
                subprocess.run([CACHE / "gen", *arguments], stdout=out, check=True)
            (CACHE / "partial").rename(path)
        return path


GENERATED = {"charging": ("charging.csv", 10_000_000, 10_000), "phone": ("phone.tsv", 5_000_000, 1_000_000)}
REFERENCES = {
    "charging": Reference(
        "charging",
        r"""group --columns pile,kwh,start,end --by pile --parts 12 --route 'month(start) - 1'
        --agg 'count(*) as n, sum(kwh) as kwh, sum(minutes_between(start, end)) as minutes'
        --line '{pile}\t{pile},{n},{kwh},{minutes}'""",
        "91b562856b3eddae3409146fc8d113ba9e26088535d83e222c3beaa743cbafa2",
    ),
    "phone": Reference(
        "phone",
        """group --columns phone=2,up=-3,down=-2 --by phone --agg 'sum(up), sum(down), sum(up + down)'
        --parts 4 --route "which_prefix(phone, '13', '15', '18')" """,
        "7bef3ad431da4b7061032c2274c0d6720f89298ed4f4c93b389ab43ea554749b",
    ),
    "split": Reference(
        "charging", "split --route 'left($3, 7)'", "112c9dabc27a136a561f0d69624494830b723f970a34b0d91d259e71c6193a9b"
    ),
    "sort": Reference(
        "charging", "sort --order-by '$3' --parts 1", "a25ca680b5912ac57d1d7b8befe9530ead87a4a83bc0274eaa55f4e66a1d0181"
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
            # In a process of its own, or this one's memory would count towards every child's peak.
            copy = f"COPY ({rows}) TO '{partial}' (FORMAT csv, {options})"
            subprocess.run(
                [sys.executable, "-c", "import duckdb, sys; duckdb.sql(sys.argv[1])", copy],
                check=True,
                stdout=subprocess.DEVNULL,
            )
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
