#!/usr/bin/env python3
"""Each phone's traffic: up, down and both."""

import sys
from itertools import groupby

rows = (line.split("\t") for line in sys.stdin)
for phone, group in groupby(rows, key=lambda row: row[0]):
    up = down = 0
    for _, more_up, more_down in group:
        up += int(more_up)
        down += int(more_down)
    print(phone, up, down, up + down, sep="\t")
