"""Runs the command as its users do, on any system, and compares its outputs with bytes that are the same everywhere.

python scripts/platforms/test_jobs.py [EMULATOR] PROGRAM
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [*sys.argv[1:-1], os.path.abspath(sys.argv[-1])]
IS_WINDOWS = os.name == "nt"
CHARGING = b"1\t1,2,400,59\n2\t2,1,200,25\n3\t3,1,150,12\n"
PHONE = b"13500000006\t1116\t954\t2070\n13700000001\t2601\t24801\t27402\n"
COPY = ["map", "--no-header"]
TOTALS = ["group", "--route", "$1", "--agg", "sum($2)"]


def literal(path):
    """Windows then takes every name for a file's, and allows long paths."""
    return Path(("\\\\?\\" if IS_WINDOWS else "") + os.path.abspath(path))


def write(path, text):
    literal(path).parent.mkdir(parents=True, exist_ok=True)
    literal(path).write_bytes(text.encode())


def parts(folder):
    top = literal(folder)
    assert (top / "_SUCCESS").exists(), os.listdir(top)
    files = {}
    for above, folders, names in os.walk(top):
        folders[:] = [name for name in folders if name[0] not in "._"]
        for path in (Path(above, name) for name in names if name[0] not in "._"):
            files[path.relative_to(top).as_posix()] = path.read_bytes()
    return files


def partwise(*words, status=0, stdin=b"", **variables):
    """Returns stdout, or stderr if the command is to fail."""
    done = subprocess.run(
        [*COMMAND, *map(str, words)], input=stdin, capture_output=True, env=os.environ | variables, check=False
    )
    assert done.returncode == status, f"status {done.returncode}: {done.stderr!r}"
    return (done.stderr if status else done.stdout).decode()


class InScratchFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.mkdtemp(prefix="充电 ")
        os.chdir(folder)
        self.addCleanup(shutil.rmtree, literal(folder))
        self.addCleanup(os.chdir, ROOT)

    def check_reference_outputs(self):
        self.assertEqual((len(parts("by-month")), parts("by-month")["part-r-00000"]), (12, CHARGING))
        self.assertEqual((len(parts("by-carrier")), parts("by-carrier")["part-r-00001"]), (4, PHONE))

    def run_the_manual(self, language, script, shell):
        page = (ROOT / "docs/platforms.md").read_text(encoding="utf-8")
        Path(script).write_text(re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1], encoding="utf-8")
        shutil.copytree(ROOT / "samples", "samples")
        path = os.path.dirname(COMMAND[0]) + os.pathsep + os.environ["PATH"]
        subprocess.run([*shell, script], env=os.environ | {"PATH": path}, capture_output=True, check=True)
        self.check_reference_outputs()


class Everywhere(InScratchFolder):
    def test_the_reference_jobs(self):
        partwise("run", ROOT / "examples/jobs/charging.toml", "-o", "by-month")
        partwise("run", ROOT / "examples/jobs/phone.toml", "-o", "by-carrier")
        self.check_reference_outputs()

    @unittest.skipUnless(shutil.which("pwsh") and len(COMMAND) == 1, "needs PowerShell")
    def test_the_reference_jobs_in_powershell(self):
        self.run_the_manual("powershell", "jobs.ps1", ["pwsh", "-NoProfile", "-File"])

    def test_a_sort_that_spills(self):
        rows = [f'{number * 7919 % 60_000:05},"a,{number}",北门\n' for number in range(60_000)]
        write("in.csv", "".join(rows))
        sort = ["sort", "in.csv", "--order-by", "$1", "--memory", "1M", "--threads", "3", "--temp-dir", "spills"]
        os.mkdir("spills")
        done = subprocess.run([*COMMAND, *sort, "-o", "out.csv"], capture_output=True, check=True)
        self.assertIn(b"spilling", done.stderr)
        self.assertTrue(Path("out.csv").read_bytes().decode() == "".join(sorted(rows)))
        self.assertEqual(os.listdir("spills"), [])

    def test_a_long_pipe(self):
        self.assertEqual(partwise("group", "--agg", "sum($2)", stdin=b"a,1\r\n" * 200_000), "200000\n")

    def test_the_deepest_expression(self):
        self.assertEqual(partwise("group", "--agg", f"sum({'abs(' * 190}$2{')' * 190})", stdin=b"a,-1\n"), "1\n")

    def test_overwrite_and_update(self):
        for disk in ["", "network", "overlay", "mounted"]:
            job = [*TOTALS, "--name", "m={part}/t.csv", "-o", f"结果/out{disk}"]
            partwise(*job, stdin=b"jan,1\nfeb,2\n")
            partwise(*job, "--overwrite", stdin=b"feb,3\nmar,4\n", PARTWISE_TEST_DISK=disk)
            partwise(*job, "--update", stdin=b"mar,5\n", PARTWISE_TEST_DISK=disk)
            self.assertEqual(parts(job[-1]), {"m=feb/t.csv": b"3\n", "m=mar/t.csv": b"5\n"})
            self.assertEqual(sorted(os.listdir(job[-1])), [".partwise.json", "_SUCCESS", "m=feb", "m=mar"])
            manifest = json.loads(Path(job[-1], ".partwise.json").read_bytes())
            self.assertEqual([file["path"] for file in manifest["files"]], ["m=feb/t.csv", "m=mar/t.csv"])
        self.assertEqual(len(os.listdir("结果")), 4)

    def test_a_file_and_a_folder_replace_each_other(self):
        for job in [TOTALS, COPY, COPY, TOTALS]:
            partwise(*job, "-o", "out", "--overwrite", stdin=b"a,1\n")
            self.assertEqual(Path("out/a.csv" if job == TOTALS else "out").read_bytes()[-2:], b"1\n")
        self.assertEqual(os.listdir(), ["out"])

    def test_incremental(self):
        job = [*TOTALS, "in", "-o", "out", "--incremental"]
        for night, rows in enumerate(["jan,1\nfeb,2\n", "jan,4\n", "三月,8\n"]):
            write(f"in/月/{night}.csv", rows)
            partwise(*job)
        partwise(*job)
        self.assertEqual(parts("out"), {"jan.csv": b"5\n", "feb.csv": b"2\n", "三月.csv": b"8\n"})
        write("in/月/0.csv", "jan,7\nfeb,7\n")
        self.assertIn("in/月/0.csv", partwise(*job, status=1))

    def test_incremental_on_a_file_that_grows(self):
        for disk in ["", "mounted"]:
            job = ["split", "log.csv", "--route", "$1", "-o", f"out{disk}", "--incremental"]
            for rows in ["aux,1\n", "aux,1\nb,2\n", "aux,1\nb,2\naux,3\n"]:
                write("log.csv", rows)
                partwise(*job, PARTWISE_TEST_DISK=disk)
            self.assertEqual(parts(f"out{disk}"), {"aux.csv": b"aux,1\naux,3\n", "b.csv": b"b,2\n"})

    def test_globs_give_files_in_one_order_and_one_spelling(self):
        for path in ["日志/a/1.csv", "日志/a0/1.csv", "日志/a/2.txt"]:
            write(path, f"{path}\n")
        for pattern in ["日志/*/*.csv", os.path.join("日志", "**", "?.csv"), os.path.abspath("日志/a*/1.csv")]:
            self.assertEqual(partwise(*COPY, pattern), "日志/a/1.csv\n日志/a0/1.csv\n")
        self.assertIn("日志/a/1.csv", partwise("group", os.path.join("日志", "a"), "--agg", "sum($1)", status=1))

    def test_awkward_part_names(self):
        values = ["CON", "aux", "NUL", "a:b", "x.", "桩" * 100]
        output = Path("deep" * 40, "er" * 40, "out")
        for option in ["--overwrite", "--overwrite", "--update"]:
            partwise(*TOTALS, "-o", output, option, stdin="".join(f"{value},1\n" for value in values).encode())
        names = sorted(parts(output))
        self.assertEqual(names[:5], ["CON.csv", "NUL.csv", "a%3Ab.csv", "aux.csv", "x%2E.csv"])
        self.assertRegex(names[5], "^桩{80}~[0-9a-f]{8}.csv$")
        self.assertEqual(partwise("group", output, "--agg", "sum($1)"), "6\n")

    def test_parquet_and_gzip(self):
        partwise(*TOTALS, "--format", "parquet", "-o", "tables", stdin=b"a,1\nb,2\n")
        partwise("group", "tables", "--agg", "count(*) as n", "-o", "n.csv.gz")
        self.assertEqual(partwise(*COPY, "n.csv.gz"), "n\n2\n")

    def test_an_input_is_never_replaced(self):
        write("in.csv", "b\na\n")
        sort = ["sort", "--order-by", "$1", "-o", os.path.abspath("in.csv"), "--overwrite"]
        self.assertIn("destroy the input", partwise(*sort, "in.csv", status=1))

    def test_the_next_run_clears_what_a_killed_one_left(self):
        with subprocess.Popen([*COMMAND, *TOTALS, "-o", "out"], stdin=subprocess.PIPE) as killed:
            killed.stdin.write(b"a,1\n" * 500_000)
            while not list(Path().glob(".partwise-staging-*/.alive")):
                self.assertIsNone(killed.poll())
                time.sleep(0.01)
            partwise(*TOTALS, "-o", "out", stdin=b"b,2\n")
            self.assertEqual(len(os.listdir()), 2)
            killed.kill()
            killed.communicate()
        partwise(*TOTALS, "-o", "out", "--update", stdin=b"c,3\n")
        self.assertEqual((os.listdir(), sorted(parts("out"))), (["out"], ["b.csv", "c.csv"]))

    def test_racing_updates_lose_nothing(self):
        partwise(*TOTALS, "-o", "out", stdin=b"p,1\n")
        for name in "abcd":
            write(name, f"{name},1\n")
        runs = [subprocess.Popen([*COMMAND, *TOTALS, name, "-o", "out", "--update", "--quiet"]) for name in "abcd"]
        self.assertEqual([run.wait() for run in runs], [0] * 4)
        self.assertEqual(sorted(parts("out")), [f"{name}.csv" for name in "abcdp"])


class Streaming(InScratchFolder):
    def stream(self, *words, status=0):
        path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
        return partwise("streaming", *words, "-output", os.path.abspath("out"), status=status, PATH=path)

    def test_shipped_scripts(self):
        shutil.copytree(ROOT / "examples/streaming/phone", ".", dirs_exist_ok=True)
        scripts = ["-mapper", "python map.py", "-partitioner", "route.py", "-reducer", "python reduce.py"]
        sample = ROOT / "samples/HTTP.dat"
        self.stream("-files", "map.py,route.py,reduce.py", "-input", sample, *scripts, "-numReduceTasks", 4)
        self.assertEqual(parts("out")["part-00001"], PHONE)

    def test_more_than_a_pipe_holds_with_a_shipped_folder(self):
        write("in", "北门 Gate\n" * 150_000)
        write("lib/words.py", "import sys\nfor line in sys.stdin: print(line[:2], 1, sep='\\t')\n")
        write("count.py", "import sys\nprint('北门', sum(line == '北门\\t1\\n' for line in sys.stdin), sep='\\t')\n")
        self.stream("-files", "lib", "-input", "in", "-mapper", "python lib/words.py", "-reducer", "python count.py")
        self.assertEqual(parts("out"), {"part-00000": "北门\t150000\n".encode()})
        self.assertTrue(Path("lib/words.py").exists())

    def test_a_folder_that_a_task_makes(self):
        write("in", "a\n")
        script = [
            "import os, re",
            "folder = re.sub('^file:(/(?=.:))?', '', os.environ['mapreduce_task_output_dir'])",
            "os.makedirs(folder + '/more')",
            "open(folder + '/more/x', 'w').write(input())",
        ]
        write("make.py", "\n".join(script))
        self.stream("-input", "in", "-mapper", "python make.py")
        self.assertEqual(parts("out")["more/x"], b"a")

    def test_a_script_that_fails_or_hangs(self):
        write("in", "a\n")
        write("fail.py", "import sys\nprint('no luck', file=sys.stderr)\nsys.exit(3)\n")
        self.assertRegex(self.stream("-input", "in", "-mapper", "python fail.py", status=1), "(?s)status 3.*no luck")
        write("hang.py", "import time\ntime.sleep(600)\n")
        limit = ["-D", "mapreduce.task.timeout=500"]
        self.assertIn("neither read nor", self.stream(*limit, "-input", "in", "-mapper", "python hang.py", status=1))


@unittest.skipUnless(IS_WINDOWS, "is about Windows")
class Windows(InScratchFolder):
    def test_the_reference_jobs_in_cmd(self):
        self.run_the_manual("bat", "jobs.bat", ["cmd", "/c"])

    def test_an_open_part_is_named_and_the_old_output_stays(self):
        partwise(*TOTALS, "-o", "out", stdin="一月,1\nfeb,2\n".encode())
        partwise(*COPY, "-o", "one.csv", stdin=b"old\n")
        old = parts("out")
        # Python, like Excel, lets nobody move a file that it has open.
        with open("out/一月.csv"), open("one.csv"):
            for option in ["--overwrite", "--update"]:
                said = partwise(*TOTALS, "-o", "out", option, stdin=b"feb,3\n", status=1)
                self.assertRegex(said, "out/一月.csv.*open in another program")
            self.assertIn("one.csv", partwise(*COPY, "-o", "one.csv", "--overwrite", stdin=b"new\n", status=1))
        self.assertEqual((parts("out"), sorted(os.listdir())), (old, ["one.csv", "out"]))

    def test_an_output_that_is_the_current_folder(self):
        partwise(*TOTALS, "-o", "out", stdin=b"a,1\n")
        os.chdir("out")
        partwise(*TOTALS, "-o", ".", "--overwrite", stdin=b"b,2\n")
        os.chdir("..")
        self.assertEqual(parts("out"), {"b.csv": b"2\n"})

    def test_drives_and_case(self):
        write("DATA.CSV", "a\n")
        whole = Path("DATA.CSV").absolute().as_posix()
        for address in ["*.csv", whole, whole.replace(":/", "://"), f"file:///{whole}"]:
            self.assertEqual(partwise(*COPY, address), "a\n")
        self.assertIn("destroy the input", partwise(*COPY, "DATA.CSV", "-o", "data.csv", "--overwrite", status=1))
        with open("DATA.CSV") as stdin:
            words = [*COMMAND, *COPY, "-o", "DATA.CSV", "--overwrite"]
            self.assertIn(
                b"destroy the input", subprocess.run(words, stdin=stdin, capture_output=True, check=False).stderr
            )

    def test_what_explorer_and_excel_hide_in_a_folder_is_no_input(self):
        for name in ["a.csv", "desktop.ini", "~$a.csv"]:
            write(f"in/{name}", f"{name}\n")
        for name in ["desktop.ini", "~$a.csv"]:
            subprocess.run(["attrib", "+h", os.path.join("in", name)], capture_output=True, check=True)
        self.assertEqual([partwise(*COPY, address) for address in ["in", "in/*"]], ["a.csv\n"] * 2)

    def test_names_of_parts(self):
        partwise(*TOTALS, "-o", "out", "--name", r"m={part}\t.csv", stdin=b"a,1\n")
        self.assertIn('"m=a/t.csv"', Path("out/.partwise.json").read_text())
        for name in ["{part}:x.csv", r"..\{part}"]:
            self.assertIn("cannot name", partwise(*TOTALS, "-o", "new", "--name", name, stdin=b"a,1\n", status=2))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1], verbosity=2)
