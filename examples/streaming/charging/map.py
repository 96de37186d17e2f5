#!/usr/bin/env python3
"""A session becomes `pile<TAB>month<TAB>kwh<TAB>minutes`."""

import csv
import sys
from datetime import datetime, timedelta

for pile, kwh, start, end in csv.reader(sys.stdin):
    started, ended = datetime.fromisoformat(start), datetime.fromisoformat(end)
    print(pile, started.month, kwh, int((ended - started) / timedelta(minutes=1)), sep="\t")
